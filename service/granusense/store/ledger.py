"""The life of one model name, as it follows from the steps taken."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

# Stands for the person, who is not known, behind a change in the folder.
FOLDER = "models folder"


class Action(StrEnum):
    SUBMITTED = "submitted"
    DECLARED_DIFFERENT = "declared_different"
    DISCARDED = "discarded"
    SIGNED = "signed"
    LOADED = "loaded"
    PROMOTED = "promoted"
    ROLLED_BACK = "rolled_back"
    WITHDRAWN = "withdrawn"

    @property
    def goes_live(self) -> bool:
        return self in (Action.LOADED, Action.PROMOTED, Action.ROLLED_BACK)


class State(StrEnum):
    SHADOW = "shadow"
    LIVE = "live"
    RETIRED = "retired"
    DISCARDED = "discarded"


class Step(NamedTuple):
    name: str
    model_id: str
    action: Action
    who: str
    time: float
    reason: str | None = None
    at_batch_end: bool = False


class Ledger:
    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps = list(steps)
        self.live: str | None = None
        self.shadow: str | None = None
        self.rolled_back: set[str] = set()  # and not live since
        self.came_by_rollback = False  # how the last live version did
        self._declared: str | None = None
        self._succession: list[str] = []  # versions that went live, less those that were rolled back
        for step in self.steps:
            self._apply(step)

    @property
    def versions(self) -> list[str]:
        """Oldest first."""
        return list(dict.fromkeys(step.model_id for step in self.steps))

    @property
    def last_live(self) -> str | None:
        """It may have been withdrawn since."""
        return next(reversed(self._succession), None)

    @property
    def declared_different(self) -> str | None:
        """The shadow, if an engineer has said that it is to replace a different model."""
        return self._declared if self._declared == self.shadow else None

    @property
    def previous(self) -> str | None:
        """Where a rollback leads. A second one goes further back, and does not undo the first."""
        return next(reversed(self._before_the_last()), None)

    def _before_the_last(self) -> list[str]:
        """The last may be live or withdrawn; a rollback leads away from it either way."""
        return [version for version in self._succession if version != self._succession[-1]]

    def steps_of(self, version: str) -> list[Step]:
        return [step for step in self.steps if step.model_id == version]

    def signatures(self, version: str) -> list[Step]:
        return [step for step in self.steps_of(version) if step.action is Action.SIGNED]

    def state(self, version: str) -> State:
        if version in (self.live, self.shadow):
            return State.LIVE if version == self.live else State.SHADOW
        was_live = any(step.action.goes_live for step in self.steps_of(version))
        return State.RETIRED if was_live else State.DISCARDED

    def serving(self, batch_start: float) -> str | None:
        """The version on a line whose batch has run since then: later switches may still be waiting."""
        version = None
        for step in self.steps:
            if step.action is Action.WITHDRAWN:
                version = None
            elif step.action.goes_live and not (version and step.at_batch_end and step.time > batch_start):
                version = step.model_id
        return version

    def _apply(self, step: Step) -> None:
        if step.action is Action.SUBMITTED:
            self._declared = self.declared_different  # it lasts for one stay in shadow
            self.shadow = step.model_id
        elif step.action is Action.DECLARED_DIFFERENT:
            self._declared = step.model_id
        elif step.action is Action.DISCARDED:
            self.shadow = None
        elif step.action is Action.WITHDRAWN:
            self.live = None
        elif step.action.goes_live:
            if step.model_id != self.last_live:
                self.came_by_rollback = step.action is Action.ROLLED_BACK
            if step.action is Action.ROLLED_BACK:
                self.rolled_back.update(self._succession[-1:])
                self._succession = self._before_the_last()
            self.rolled_back.discard(step.model_id)
            self._succession.append(step.model_id)
            self.live = step.model_id
            if self.shadow == self.live:
                self.shadow = None
