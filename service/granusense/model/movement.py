"""How a model's tags moved in its calibration batches, which tells a stuck tag from a steady one."""

from dataclasses import dataclass, field

# A model's tags may all stand still for so many seconds, unless its calibration shows longer spells.
STANDSTILL = 100.0
ANY_PHASE = ""


@dataclass(frozen=True)
class Pace:
    step: float  # a large change from one row to the next, in the tag's unit
    reach: float  # how far the other tags may move, in their steps, before this one must have changed


@dataclass(frozen=True)
class Movement:
    standstill: float | None = STANDSTILL  # None: for any time, as set points do
    paces: dict[str, dict[str, Pace]] = field(default_factory=dict)  # by phase and tag; set points have none
