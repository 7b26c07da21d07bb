"""A target's figures against the acceptance criteria of the recipe."""

from dataclasses import dataclass
from math import inf

from granusense.calibration.figures import Figures
from granusense.calibration.recipe import Recipe

# What each criterion is called, and the figure that it limits.
_CRITERIA = {
    "min_rows": ("Rows", "rows"),
    "max_rmsep": ("RMSEP", "rmse"),
    "max_bias": ("Bias", "bias"),
    "slope": ("Slope", "slope"),
    "min_r2": ("R²", "r2"),
    "min_rpd": ("RPD", "rpd"),
    "min_coverage": ("Interval coverage", "coverage"),
    "max_rejected": ("Rejected share", "rejected"),
}

# Unless the recipe allows it, a model that withholds most values fails, however good the others are.
MOSTLY_SILENT = 0.5


@dataclass(frozen=True)
class Check:
    name: str
    limit: str  # in words, such as "at most 0.5"
    value: float | None
    passed: bool


def judge(recipe: Recipe, target: str, figures: Figures) -> list[Check]:
    """A check for each criterion that applies to the target. A figure that is not defined fails."""
    limits, checks = recipe.criteria.of(target), []
    if limits and (figures.get("rejected") or 0) > MOSTLY_SILENT:
        limits.setdefault("max_rejected", MOSTLY_SILENT)
    for key, (name, figure) in _CRITERIA.items():
        if key in limits:
            low, high, words = _allowed(key, limits[key])
            value = figures.get(figure)
            checks.append(Check(name, words, value, value is not None and bool(low <= value <= high)))
    return checks


def _allowed(key: str, limit: float | list[float]) -> tuple[float, float, str]:
    if isinstance(limit, list):
        return limit[0], limit[1], f"{limit[0]:g} to {limit[1]:g}"
    if key == "max_bias":
        return -limit, limit, f"within ±{limit:g}"
    if key.startswith("max_"):
        return -inf, limit, f"at most {limit:g}"
    return limit, inf, f"at least {limit:g}"
