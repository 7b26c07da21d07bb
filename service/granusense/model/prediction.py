"""What the product says about one quantity at one moment."""

from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple


class Status(StrEnum):
    # In the order of the PLC codes. Zero is never valid: it is what a PLC holds after a restart.
    NO_DATA = "no_data"
    VALID = "valid"
    OUT_OF_MODEL = "out_of_model"
    BAD_INPUT = "bad_input"
    STALE = "stale"
    OUT_OF_PHASE = "out_of_phase"
    NO_MODEL = "no_model"

    @property
    def code(self) -> int:
        return _CODES[self]


_CODES = {status: code for code, status in enumerate(Status)}


class Problem(NamedTuple):
    """Why there is no usable value."""

    status: Status
    reason: str


def bad_input(reason: str) -> Problem:
    return Problem(Status.BAD_INPUT, reason)


def stale(reason: str) -> Problem:
    return Problem(Status.STALE, reason)


class Prediction(NamedTuple):
    """`estimate` is the model's number, kept for diagnosis. Act only on `value`."""

    status: Status
    reason: str | None
    time: datetime | None = None
    unit: str | None = None
    model: str | None = None
    model_id: str | None = None
    estimate: float | None = None
    lower: float | None = None
    upper: float | None = None
    t2: float | None = None
    t2_limit: float | None = None
    q: float | None = None
    q_limit: float | None = None
    input_check: float | None = None  # the worst input check, as a share of its limit

    @property
    def value(self) -> float | None:
        return self.estimate if self.status is Status.VALID else None

    def as_json(self) -> dict[str, Any]:
        fields = self._asdict()
        fields["time"] = self.time and format_time(self.time)
        fields["value"] = self.value
        return fields


def format_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
