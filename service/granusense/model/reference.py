"""Whether a laboratory's value can be right."""

from granusense.errors import UserError
from granusense.model.gates import Target
from granusense.model.inputs import HUGE
from granusense.model.units import quantity, units_conflict

# A slipped decimal mark, or a share in place of a percentage, is off by far more than this factor.
SLIP = 3.0


def checked_unit(output: str, given: str | None, expected: str | None) -> str | None:
    if given is not None and not (given.isprintable() and len(given) <= 40):
        raise UserError("a unit has at most 40 printable characters")
    if units_conflict(given, expected):
        raise UserError(f"{output} is in {expected}, not {given}; convert the value")
    return expected or given


def doubt_about(output: str, value: float, unit: str | None, target: Target | None) -> str | None:
    """Refuses the impossible. Closeness to the prediction is never asked for, as that would hide a drift."""
    if not abs(value) < HUGE:
        raise UserError(f"{output} is not a finite number; correct it")
    if target is None:
        return None
    if target.possible(value) != value:
        raise UserError(f"{output} of {quantity(value, unit)} is not physically possible; correct it")
    span = target.high - target.low
    least = target.low / SLIP if target.low > 0 else target.low - span
    if least <= value <= target.high + span:
        return None
    calibrated = f"{target.low:.4g} to {quantity(target.high, unit)}"
    return f"{output} of {quantity(value, unit)} is far outside the calibrated range ({calibrated})"
