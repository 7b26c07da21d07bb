"""What people do with model versions: submit, discard, sign, promote and roll back."""

import asyncio
import time

from granusense.errors import UserError
from granusense.runtime.archive import Archive
from granusense.runtime.lineup import Lineup
from granusense.runtime.memory import Memory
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
    """Each change is in the store before the lines see it, so none is possible while the store is down.

    A `revision` is the number of steps that the caller has seen. With it, an old page changes nothing.
    """

    def __init__(
        self, folder: ModelFolder, lineup: Lineup, archive: Archive, memory: Memory, require_approval: bool
    ) -> None:
        self.folder, self.lineup, self.archive, self.memory = folder, lineup, archive, memory
        self.require_approval = require_approval
        self.turn = asyncio.Lock()  # one change at a time, those that come through the folder included

    async def ledger_with(self, name: str, *model_ids: str, revision: int | None = None) -> Ledger:
        await self.memory.recall()
        ledger = await self.archive.ledger(name)
        for model_id in model_ids:
            if model_id not in ledger.versions:
                raise UnknownVersionError(f'the model "{name}" has no version "{model_id}"')
        if revision not in (None, len(ledger.steps)):
            raise WrongStateError(
                f"the versions of {name} have changed since they were listed, and {ledger.live or 'none'} "
                "is live now; this request changed nothing, so look at them again"
            )
        return ledger

    async def submit(
        self, name: str, content: bytes, who: str, reason: str | None, different: bool, revision: int | None
    ) -> str:
        """`different`: it may replace a model that it does not descend from."""
        if different and not reason:
            raise UserError("a different model needs a reason; say why it is to replace the live one")
        version = await Version.decode(name, content)
        model_id = version.model.id
        async with self.turn:
            ledger = await self.ledger_with(name, revision=revision)
            self.lineup.check(version.model)
            if model_id == ledger.live:
                raise WrongStateError(f"version {model_id} is already live")
            if not different:
                await self.archive.check_lineage(ledger, name, model_id, version.lineage)
            await self.put_in_shadow(version, who, reason)
            if different:
                await self.archive.record(
                    Step(name, model_id, Action.DECLARED_DIFFERENT, who, time.time(), reason)
                )
        return model_id

    async def put_in_shadow(self, version: Version, who: str, reason: str | None = None) -> None:
        """For whoever holds the turn."""
        model = version.model
        step = Step(model.name, model.id, Action.SUBMITTED, who, time.time(), reason)
        await self.archive.record(step, version.content)
        self.lineup.start_shadow(model)

    async def discard(self, name: str, model_id: str, who: str, reason: str, revision: int | None) -> None:
        async with self.turn:
            ledger = await self.ledger_with(name, model_id, revision=revision)
            if (state := ledger.state(model_id)) is not State.SHADOW:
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

    async def promote(
        self, name: str, model_id: str, who: str, reason: str, at_batch_end: bool, revision: int | None
    ) -> None:
        async with self.turn:
            ledger = await self.ledger_with(name, model_id, revision=revision)
            _refuse_discarded(ledger, model_id)
            if model_id == ledger.live:
                raise WrongStateError(f"version {model_id} is already live")
            await self._switch(
                ledger, Step(name, model_id, Action.PROMOTED, who, time.time(), reason, at_batch_end)
            )

    async def roll_back(
        self, name: str, to: str | None, who: str, reason: str, at_batch_end: bool, revision: int | None
    ) -> str:
        async with self.turn:
            ledger = await self.ledger_with(name, revision=revision)
            if not ledger.steps:
                raise UnknownVersionError(f'the model "{name}" has no versions')
            if to and to == ledger.live:
                raise WrongStateError(f"version {to} is already live")
            if (model_id := ledger.previous) is None:
                raise WrongStateError(f'the model "{name}" has no earlier live version to go back to')
            if to and to != model_id:
                raise WrongStateError(
                    f"a rollback now leads to {model_id}, not {to}; list the versions again"
                )
            if not to and ledger.came_by_rollback:  # it may be the same request again
                raise WrongStateError(
                    f"{name} has already been rolled back to {ledger.last_live}; "
                    f'to go further back, name the version with "to": "{model_id}"'
                )
            await self._switch(
                ledger, Step(name, model_id, Action.ROLLED_BACK, who, time.time(), reason, at_batch_end)
            )
        return model_id

    async def _switch(self, ledger: Ledger, step: Step) -> None:
        if self.require_approval and not ledger.signatures(step.model_id):
            raise WrongStateError(f"version {step.model_id} cannot go live until a second engineer signs it")
        version = await self.archive.fetch(step.name, step.model_id)
        self.lineup.check(version.model)
        if ledger.state(step.model_id) is State.SHADOW:  # what is live may have changed since its upload
            await self.archive.check_lineage(ledger, step.name, step.model_id, version.lineage)
        # The folder comes first, since it alone decides after a restart without the store.
        before = await self.folder.put(step.name, version.content)
        try:
            await self.archive.record(step._replace(time=time.time()))
        except Exception:
            self._reaffirm(ledger, step)
            await self.folder.put(step.name, before)
            raise
        self.lineup.install(version, step.at_batch_end, bridge=step.action is not Action.ROLLED_BACK)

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
