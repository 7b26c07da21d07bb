"""Keeps an instance's model versions in step with what people decide on the others."""

import time

import structlog

from granusense.errors import UserError
from granusense.runtime.lifecycle import Lifecycle
from granusense.store import versions
from granusense.store.database import StoreUnavailableError
from granusense.store.ledger import FOLDER, Action, Ledger, Step

log = structlog.get_logger()


class Peers:
    def __init__(self, lifecycle: Lifecycle) -> None:
        self._folder, self._lineup, self._archive = lifecycle.folder, lifecycle.lineup, lifecycle.archive
        self._turn, self._require_approval = lifecycle.turn, lifecycle.require_approval
        self._memory = lifecycle.memory
        self._steps: dict[str, int] | None = None  # how many of each name's have been followed
        self._terms: dict[str, int] = {}

    async def follow(self) -> None:
        async with self._turn:
            terms = self._lineup.terms()
            await self._memory.recall()
            steps = await self._archive.database.read(versions.step_counts)
            # Earlier steps were dealt with at the start.
            followed = steps if self._steps is None else self._steps
            for name, count in steps.items():
                if count != followed.get(name):
                    await self._follow(name, followed.get(name, 0))
            self._steps = steps
            if terms.items() - self._terms.items():
                for name in sorted(steps.keys() | self._lineup.models.keys()):
                    await self._own_up(name)
            self._terms = terms

    async def _follow(self, name: str, followed: int) -> None:
        ledger = await self._archive.ledger(name)
        try:
            await self._follow_switch(name, ledger, followed)
            if ledger.shadow is None:
                self._lineup.end_shadow(name)
            elif ledger.shadow != self._lineup.shadows.get(name):
                model = (await self._archive.fetch(name, ledger.shadow)).model
                self._lineup.check(model)
                self._lineup.start_shadow(model)
        except StoreUnavailableError:
            raise
        except UserError as error:
            self._lineup.refuse(name, str(error))

    async def _follow_switch(self, name: str, ledger: Ledger, followed: int) -> None:
        """What another instance merely loaded from its folder is no decision."""
        step = next((step for step in reversed(ledger.steps[followed:]) if step.action.goes_live), None)
        if step is None or step.action is Action.LOADED or step.model_id != ledger.live:
            return
        version = await self._archive.fetch(name, step.model_id)
        if not self._lineup.is_live(version.model):
            self._lineup.check(version.model)
            self._lineup.install(version, step.at_batch_end, bridge=step.action is not Action.ROLLED_BACK)

    async def _own_up(self, name: str) -> None:
        """A standby records nothing of its folder, so a new writer enters what it runs."""
        if self._require_approval or not self._lineup.speaks_for(name):
            return
        live, model = (await self._archive.ledger(name)).live, self._lineup.models.get(name)
        step = Step(name, live or "", Action.WITHDRAWN, FOLDER, time.time(), "as a line was taken over")
        if model is None:
            if live and self._lineup.users(name):
                self._archive.record_later(step)
        elif model.id != live:
            try:
                version = await self._folder.read(name)
            except UserError as error:
                log.error("the running version's file cannot be stored", model=name, reason=str(error))
                version = None
            content = version.content if version and version.model.id == model.id else None
            self._archive.record_later(step._replace(model_id=model.id, action=Action.LOADED), content)
