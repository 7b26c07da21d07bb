"""What becomes of a file in the models folder."""

import time
from abc import ABC, abstractmethod
from collections.abc import Container
from contextlib import suppress

import structlog

from granusense.errors import UserError
from granusense.runtime.lifecycle import Lifecycle
from granusense.runtime.lineup import Held
from granusense.runtime.model_folder import ReadOnlyError, Version
from granusense.runtime.succession import Lineage, refuse_rolled_back
from granusense.store.database import StoreUnavailableError
from granusense.store.ledger import FOLDER, Action, Ledger, State, Step

log = structlog.get_logger()


class Admission(ABC):
    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle, self._memory = lifecycle, lifecycle.memory
        self._folder, self._lineup, self._archive = lifecycle.folder, lifecycle.lineup, lifecycle.archive

    @abstractmethod
    async def admit(self, name: str, starting: bool) -> None:
        """`starting`: the file was already there when the service started."""

    @abstractmethod
    async def review(self, present: Container[str]) -> None:
        """Judges again the files, if still `present`, that were judged without the store."""

    async def _verified(self, name: str, ledger: Ledger | None) -> Version | None:
        """A file that is refused changes nothing."""
        try:
            version = await self._folder.read(name)
            self._lineup.check(version.model)
            await self._check_succession(ledger, name, version.model.id, version.lineage)
        except StoreUnavailableError:
            raise
        except UserError as error:
            if ledger and ledger.live and name not in self._lineup.models:
                await self._resume(ledger, name, ledger.live)
            self._refuse(name, error)
            return None
        self._lineup.accept(name)
        return version

    async def _check_succession(
        self, ledger: Ledger | None, name: str, model_id: str, lineage: Lineage
    ) -> None:
        if ledger:
            if not self._lifecycle.require_approval:  # with it, the file only goes to shadow
                refuse_rolled_back(ledger, model_id)
            await self._archive.check_lineage(ledger, name, model_id, lineage)
        else:
            self._memory.require_units(name)
            lineage.must_continue(self._lineup.lineages.get(name, lineage), name)

    async def _resume(self, ledger: Ledger, name: str, live_id: str) -> None:
        """Runs the store's copy of the live version."""
        try:
            version = await self._archive.fetch(name, live_id)
            self._lineup.check(version.model)
            self._lineup.install(version, held=await self._held(ledger, name, live_id))
        except StoreUnavailableError:
            raise
        except UserError as error:
            self._refuse(name, error)

    def _refuse(self, name: str, error: UserError) -> None:
        self._lineup.refuse(name, str(error))
        self._lineup.explain_absence(name, str(error).replace(str(self._folder.path / name), name))

    async def _held(self, ledger: Ledger, name: str, new_id: str) -> dict[str, Held]:
        lines = [runner.name for runner in self._lineup.users(name)]
        return await self._archive.held(ledger, name, lines, new_id)


class DirectAdmission(Admission):
    """The folder decides: a sound file goes live, whether or not the store works."""

    def __init__(self, lifecycle: Lifecycle, at_batch_end: bool) -> None:
        super().__init__(lifecycle)
        self._at_batch_end = at_batch_end
        self._unreviewed: dict[str, float] = {}  # since when each name's files were judged without the store

    async def admit(self, name: str, starting: bool) -> None:
        # Once the store has failed, no other file waits for its timeout.
        if not (self._unreviewed or self._archive.down):
            with suppress(StoreUnavailableError):
                await self._admit(name, await self._lifecycle.ledger_with(name), starting)
                return
        self._unreviewed.setdefault(name, time.time())
        await self._admit(name, None, starting)

    async def review(self, present: Container[str]) -> None:
        if self._archive.down:
            return
        for name, since in list(self._unreviewed.items()):
            steps = (await self._lifecycle.ledger_with(name)).steps
            ledger = Ledger(step for step in steps if step.who != FOLDER or step.time < since)
            if name in present:
                await self._review(name, ledger)
            del self._unreviewed[name]

    async def _review(self, name: str, ledger: Ledger) -> None:
        if running := self._lineup.models.get(name):
            try:
                await self._check_succession(ledger, name, running.id, self._lineup.lineages[name])
            except StoreUnavailableError:
                raise
            except UserError as error:
                self._lineup.withdraw(name, str(error))
        await self._admit(name, ledger, starting=False)
        # Where the stored version took over again, no later rollback may lead to the refused one.
        if name in self._lineup.refusals and ledger.live and self._lineup.live_id(name) == ledger.live:
            reason = "the file that was loaded while the store was down is refused"
            self._record(Step(name, ledger.live, Action.ROLLED_BACK, FOLDER, time.time(), reason))

    async def _admit(self, name: str, ledger: Ledger | None, starting: bool) -> None:
        version = await self._verified(name, ledger)
        if version is None or self._lineup.is_live(model := version.model):
            return
        held = await self._held_at_start(ledger, name, model.id) if starting and ledger else {}
        waits = self._at_batch_end and (name in self._lineup.models or bool(held))
        self._lineup.install(version, waits, held)
        step = Step(name, model.id, Action.LOADED, FOLDER, time.time(), at_batch_end=waits)
        self._record(step, version.content)

    def _record(self, step: Step, content: bytes | None = None) -> None:
        if self._lineup.speaks_for(step.name):
            self._archive.record_later(step, content)

    async def _held_at_start(self, ledger: Ledger, name: str, new_id: str) -> dict[str, Held]:
        try:
            if self._at_batch_end or ledger.live == new_id:
                return await self._held(ledger, name, new_id)
        except UserError as error:
            log.error("the batch cannot be finished with its version", model=name, reason=str(error))
        return {}


class ApprovedAdmission(Admission):
    """The store decides: what it has as live runs, from its own copy, and any other file goes to shadow."""

    async def admit(self, name: str, starting: bool) -> None:
        try:
            await self._admit(name, starting)
        except StoreUnavailableError:
            raise
        except UserError as error:
            self._refuse(name, error)

    async def review(self, present: Container[str]) -> None:
        """No file is judged without the store."""

    async def _admit(self, name: str, starting: bool) -> None:
        ledger = await self._lifecycle.ledger_with(name)
        if ledger.live and name not in self._lineup.models:
            await self._resume(ledger, name, ledger.live)  # if refused, the folder may hold a successor
            if name in self._lineup.models and not ledger.signatures(ledger.live):
                log.warning("model is unsigned, and stays live as it was before", model=name, id=ledger.live)
        version = await self._verified(name, ledger)
        if version is None or (model_id := version.model.id) == ledger.live:
            return
        discarded = model_id in ledger.versions and ledger.state(model_id) is State.DISCARDED
        if model_id != ledger.shadow and not (starting and discarded):
            await self._lifecycle.put_in_shadow(version, FOLDER)
        if name in self._lineup.models:
            await self._put_back(name, version)
        else:
            reason = f"{name} has no approved version; a second engineer must sign one, to be promoted"
            log.error("model awaits approval", model=name, id=model_id)
            self._lineup.explain_absence(name, reason)

    async def _put_back(self, name: str, dropped: Version) -> None:
        """The dropped file is safe in the store, so the folder can show what is live again."""
        live = await self._archive.fetch(name, self._lineup.models[name].id)
        try:
            found = await self._folder.put(name, live.content)
            if found != dropped.content:  # yet another file came in between, and needs its own turn
                await self._folder.put(name, found)
        except ReadOnlyError as error:
            log.warning("the folder holds a version that is not live", model=name, reason=str(error))
