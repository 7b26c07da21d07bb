"""The watched folder of model files."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import structlog

from granusense.errors import UserError
from granusense.model import gsm
from granusense.model.model import Model
from granusense.runtime import clock
from granusense.runtime.metrics import Metrics
from granusense.runtime.runner import LineRunner
from granusense.store import versions
from granusense.store.ledger import FOLDER, Action, Step
from granusense.store.spool import Spool

log = structlog.get_logger()

# Polling also works on network shares and mounted volumes, which send no notifications.
POLL = 0.25
# A file may be gone this long while it is being replaced. After that, its model is withdrawn.
REPLACING = 5.0

Signature = tuple[int, int, int, int]


class ModelShelf:
    """A model goes by its file's name. A file that is refused changes nothing."""

    def __init__(self, folder: Path, runners: Iterable[LineRunner], metrics: Metrics, spool: Spool) -> None:
        self._spool = spool
        if not folder.is_dir():
            raise UserError(f"{folder}: the models folder does not exist; create it, or correct `models`")
        self.models: dict[str, Model] = {}
        self._folder, self._runners, self._metrics = folder, list(runners), metrics
        self._last_loaded: dict[str, Model] = {}  # kept after withdrawal, as they fixed the outputs' units
        self._handled: dict[str, Signature] = {}
        self._last_seen: dict[str, float] = {}

    async def load_all(self) -> None:
        await self._update(self._scan())

    async def watch(self) -> None:
        previous: dict[str, Signature] = {}
        while True:
            await asyncio.sleep(POLL)
            try:
                current = await asyncio.to_thread(self._scan)
            except OSError as error:  # a share that is down has not lost its files
                if previous:
                    log.error("the models folder cannot be read; its models stay", reason=str(error))
                previous = {}
                self._last_seen = dict.fromkeys(self._last_seen, clock.now())
                continue
            # A file that is still changing is left until the next look.
            self._last_seen |= dict.fromkeys(current, clock.now())
            self._withdraw_removed()
            await self._update(dict(current.items() & previous.items()))
            previous = current

    def _scan(self) -> dict[str, Signature]:
        files = {}
        for path in self._folder.iterdir():
            if path.suffix == ".gsm" and not path.name.startswith("."):
                try:
                    stat = path.stat()
                    files[path.stem] = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
                except FileNotFoundError:
                    continue
                except OSError:  # loading it will say what is wrong
                    files[path.stem] = (0, 0, 0, 0)
        return files

    async def _update(self, files: dict[str, Signature]) -> None:
        for name, signature in sorted(files.items()):
            self._last_seen[name] = clock.now()
            if self._handled.get(name) != signature:
                self._handled[name] = signature
                try:
                    model, content = await asyncio.to_thread(gsm.read, self._folder / f"{name}.gsm")
                    self._install(replace(model, name=name), content)
                except UserError as error:
                    self._refuse(name, str(error))

    def _install(self, model: Model, content: bytes) -> None:
        users = self._users(model.name)
        for runner in users:
            if reasons := runner.line.misfits(model, self._last_loaded):
                raise UserError(f"{model.name}.gsm does not fit line {runner.name}: {'; '.join(reasons)}")
        self._metrics.model_refusals.labels(model.name)  # exported as 0, so that the first refusal is a rise
        self._metrics.model_refused.labels(model.name).set(0)
        if model.name in self.models and self.models[model.name].id == model.id:
            return
        self.models[model.name] = self._last_loaded[model.name] = model
        for runner in users:
            runner.install(model)
        step = Step(model.name, model.id, Action.LOADED, FOLDER, time.time())
        self._spool.later(lambda connection: versions.record(connection, step, content))
        self._metrics.model_loads.labels(model.name).inc()
        log.info("model loaded", model=model.name, id=model.id, simulated=model.provenance.simulated)

    def _refuse(self, name: str, reason: str) -> None:
        running = self.models.get(name)
        log.error("model refused", model=name, reason=reason, still_running=running and running.id)
        self._metrics.model_refusals.labels(name).inc()
        self._metrics.model_refused.labels(name).set(1)
        if running is None:
            for runner in self._users(name):
                runner.withdraw(name, reason.replace(str(self._folder / name), name))

    def _withdraw_removed(self) -> None:
        for name in [name for name, seen in self._last_seen.items() if clock.now() - seen > REPLACING]:
            del self._last_seen[name]
            self._handled.pop(name, None)
            self._metrics.model_refused.labels(name).set(0)
            if self.models.pop(name, None):
                log.warning("model withdrawn, as its file is gone", model=name)
            for runner in self._users(name):
                runner.withdraw(name, f"{name}.gsm was removed from the models folder")

    def _users(self, name: str) -> list[LineRunner]:
        return [runner for runner in self._runners if name in runner.config.model_names]
