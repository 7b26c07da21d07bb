"""What people do with model versions: submit, discard, sign, promote and roll back."""

import asyncio
import time

from granusense.errors import UserError
from granusense.runtime.archive import Archive
from granusense.runtime.lineup import Lineup
from granusense.runtime.model_folder import ModelFolder, Version
from granusense.store import versions
from granusense.store.ledger import FOLDER, Action, Ledger, State, Step


class UnknownVersionError(UserError):
    pass


class WrongStateError(UserError):
    pass


class OwnWorkError(UserError):
    pass


class Lifecycle:
    """Each change is in the store before the lines see it, so none is possible while the store is down."""

    def __init__(self, folder: ModelFolder, lineup: Lineup, archive: Archive, require_approval: bool) -> None:
        self.folder, self.lineup, self.archive = folder, lineup, archive
        self.require_approval = require_approval
        self.turn = asyncio.Lock()  # one change at a time, those that come through the folder included

    async def ledger_with(self, name: str, *model_ids: str) -> Ledger:
        ledger = await self.archive.ledger(name)
        for model_id in model_ids:
            if model_id not in ledger.versions:
                raise UnknownVersionError(f'the model "{name}" has no version "{model_id}"')
        return ledger

    async def submit(self, name: str, content: bytes, who: str, reason: str | None) -> str:
        version = await Version.decode(name, content)
        async with self.turn:
            self.lineup.check(version.model)
            if version.model.id == (await self.archive.ledger(name)).live:
                raise WrongStateError(f"version {version.model.id} is already live")
            await self.put_in_shadow(version, who, reason)
        return version.model.id

    async def put_in_shadow(self, version: Version, who: str, reason: str | None = None) -> None:
        """For whoever holds the turn."""
        model = version.model
        step = Step(model.name, model.id, Action.SUBMITTED, who, time.time(), reason)
        await self.archive.record(step, version.content)
        self.lineup.start_shadow(model)

    async def discard(self, name: str, model_id: str, who: str, reason: str) -> None:
        async with self.turn:
            if (state := (await self.ledger_with(name, model_id)).state(model_id)) is not State.SHADOW:
                raise WrongStateError(f"version {model_id} is {state}; only a shadow can be discarded")
            await self.archive.record(Step(name, model_id, Action.DISCARDED, who, time.time(), reason))
            self.lineup.end_shadow(name)

    async def sign(self, name: str, model_id: str, who: str, meaning: str) -> None:
        """The caller has made sure that `who` is a person, and is present."""
        async with self.turn:
            ledger = await self.ledger_with(name, model_id)
            _refuse_discarded(ledger, model_id)
            if who in await self.archive.database.read(versions.submitters, model_id):
                raise OwnWorkError(f"{who} submitted version {model_id}, so another engineer must sign it")
            if any(signature.who == who for signature in ledger.signatures(model_id)):
                raise WrongStateError(f"{who} has already signed version {model_id}")
            await self.archive.record(Step(name, model_id, Action.SIGNED, who, time.time(), meaning))

    async def promote(self, name: str, model_id: str, who: str, reason: str, at_batch_end: bool) -> None:
        async with self.turn:
            ledger = await self.ledger_with(name, model_id)
            _refuse_discarded(ledger, model_id)
            if model_id == ledger.live:
                raise WrongStateError(f"version {model_id} is already live")
            await self._switch(
                ledger, Step(name, model_id, Action.PROMOTED, who, time.time(), reason, at_batch_end)
            )

    async def roll_back(self, name: str, who: str, reason: str, at_batch_end: bool) -> str:
        async with self.turn:
            ledger = await self.archive.ledger(name)
            if not ledger.steps:
                raise UnknownVersionError(f'the model "{name}" has no versions')
            if (model_id := ledger.previous) is None:
                raise WrongStateError(f'the model "{name}" has no earlier live version to go back to')
            await self._switch(
                ledger, Step(name, model_id, Action.ROLLED_BACK, who, time.time(), reason, at_batch_end)
            )
        return model_id

    async def _switch(self, ledger: Ledger, step: Step) -> None:
        if self.require_approval and not ledger.signatures(step.model_id):
            raise WrongStateError(f"version {step.model_id} cannot go live until a second engineer signs it")
        version = await self.archive.fetch(step.name, step.model_id)
        self.lineup.check(version.model)
        # The folder comes first, since it alone decides after a restart without the store.
        before = await self.folder.put(step.name, version.content)
        try:
            await self.archive.record(step._replace(time=time.time()))
        except Exception:
            self._reaffirm(ledger, step)
            await self.folder.put(step.name, before)
            raise
        self.lineup.install(version.model, step.at_batch_end, bridge=step.action is not Action.ROLLED_BACK)

    def _reaffirm(self, ledger: Ledger, failed: Step) -> None:
        """A commit may go through though its answer is lost. If it did not, this changes nothing."""
        model_id, action = (
            (ledger.live, Action.LOADED) if ledger.live else (failed.model_id, Action.WITHDRAWN)
        )
        reason = "the switch was not confirmed by the store, and did not take place"
        self.archive.record_later(Step(failed.name, model_id, action, FOLDER, time.time(), reason))


def _refuse_discarded(ledger: Ledger, model_id: str) -> None:
    if ledger.state(model_id) is State.DISCARDED:
        raise WrongStateError(f"version {model_id} was discarded; submit it again first")
