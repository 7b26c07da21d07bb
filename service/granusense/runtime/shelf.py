"""Watches the folder of model files."""

import asyncio
import time
from contextlib import suppress

import structlog

from granusense.errors import UserError
from granusense.runtime import clock
from granusense.runtime.admission import ApprovedAdmission, DirectAdmission
from granusense.runtime.lifecycle import Lifecycle
from granusense.runtime.model_folder import Stamp
from granusense.runtime.peers import Peers
from granusense.store import versions
from granusense.store.database import StoreUnavailableError
from granusense.store.ledger import FOLDER, Action, Step

log = structlog.get_logger()

# Polling also works on network shares and mounted volumes, which send no notifications.
POLL = 0.25
# A file may be gone this long while it is being replaced. After that, its model is withdrawn.
REPLACING = 5.0
STORE_RETRY = 1.0


class ModelShelf:
    """A model goes by its file's name."""

    def __init__(self, lifecycle: Lifecycle, at_batch_end: bool, shared: bool = False) -> None:
        self._peers = Peers(lifecycle) if shared else None
        self.models = lifecycle.lineup.models
        self._folder, self._lineup, self._archive = lifecycle.folder, lifecycle.lineup, lifecycle.archive
        self._turn, self._require_approval = lifecycle.turn, lifecycle.require_approval
        self._admission = (
            ApprovedAdmission(lifecycle)
            if lifecycle.require_approval
            else DirectAdmission(lifecycle, at_batch_end)
        )
        self._memory = lifecycle.memory
        self._at_start: dict[str, Stamp] = {}
        self._handled: dict[str, Stamp] = {}
        self._last_seen: dict[str, float] = {}

    async def load_all(self) -> None:
        await self._memory.start()
        await self._follow_peers()
        self._at_start = self._folder.scan()
        await self._update(self._at_start)

    async def watch(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follow_folder())
            group.create_task(self._catch_up_with_store())
            group.create_task(self._memory.run())
            while self._peers:
                await asyncio.sleep(POLL)
                await self._follow_peers()

    async def _follow_peers(self) -> None:
        if self._peers:
            with suppress(StoreUnavailableError):
                await self._peers.follow()

    async def _follow_folder(self) -> None:
        previous: dict[str, Stamp] = {}
        while True:
            await asyncio.sleep(POLL)
            try:
                current = await asyncio.to_thread(self._folder.scan)
            except OSError as error:  # a share that is down has not lost its files
                if previous:
                    log.error("the models folder cannot be read; its models stay", reason=str(error))
                previous = {}
                self._last_seen = dict.fromkeys(self._last_seen, clock.now())
                continue
            # A file that is still changing is left until the next look.
            self._last_seen |= dict.fromkeys(current, clock.now())
            await self._withdraw_removed()
            await self._update(dict(current.items() & previous.items()))
            previous = current

    async def _update(self, files: dict[str, Stamp]) -> None:
        self._last_seen |= dict.fromkeys(files, clock.now())
        for name, stamp in sorted(files.items()):
            if self._handled.get(name) != stamp:
                if self._at_start.get(name) != stamp:
                    await self._follow_peers()  # the file may be another instance's promotion
                try:
                    async with self._turn:
                        await self._admission.admit(name, starting=self._at_start.get(name) == stamp)
                except StoreUnavailableError:
                    for waiting in files.keys() - self._handled.keys():
                        self._lineup.explain_absence(waiting, "the store is down, so no approval is known")
                    return  # until the next look
                self._handled[name] = stamp

    async def _withdraw_removed(self) -> None:
        for name in [name for name, seen in self._last_seen.items() if clock.now() - seen > REPLACING]:
            del self._last_seen[name]
            self._handled.pop(name, None)
            async with self._turn:
                self._lineup.accept(name)
                reason = f"{name}.gsm was removed from the models folder"
                if model := self._lineup.withdraw(name, reason):
                    log.warning("model withdrawn, as its file is gone", model=name)
                    self._record_withdrawal(name, model.id, reason)

    async def _catch_up_with_store(self) -> None:
        """What had to be done without the store is put right as soon as it answers."""
        caught_up = False
        while True:
            with suppress(StoreUnavailableError):
                await self._memory.recall()
                async with self._turn:
                    await self._admission.review(self._last_seen)
                if not caught_up:
                    for name in await self._archive.database.read(versions.names):
                        async with self._turn:
                            await self._catch_up(name)
                    caught_up = True
            await asyncio.sleep(STORE_RETRY)

    async def _catch_up(self, name: str) -> None:
        ledger = await self._archive.ledger(name)
        may_resume = self._require_approval and name in self._last_seen
        if ledger.live and name not in self.models and not may_resume:
            self._record_withdrawal(name, ledger.live, f"{name}.gsm was missing or refused at the start")
        if ledger.shadow:
            try:
                model = (await self._archive.fetch(name, ledger.shadow)).model
                self._lineup.check(model)
                self._lineup.start_shadow(model)
            except StoreUnavailableError:
                raise
            except UserError as error:
                log.error("shadow refused", model=name, id=ledger.shadow, reason=str(error))

    def _record_withdrawal(self, name: str, model_id: str, reason: str) -> None:
        if self._peers and not (self._lineup.users(name) and self._lineup.speaks_for(name)):
            return  # another instance may be running it
        self._archive.record_later(Step(name, model_id, Action.WITHDRAWN, FOLDER, time.time(), reason))
