"""Granule growth and the size distribution. Sizes are in µm."""

from math import exp
from statistics import NormalDist

PRIMARY_PARTICLE = 36.6
_NORMAL_SCORES = {f"dv{percent}": NormalDist().inv_cdf(percent / 100) for percent in (10, 25, 50, 75, 90)}


def growth_rate(size: float, moisture: float, spray_per_charge: float) -> float:
    """Agglomeration less attrition in µm/s, for spray in kg/s per kg of powder."""
    agglomeration = 5.5 * spray_per_charge * moisture / (moisture + 0.03) * size
    return agglomeration - 3e-5 * (size - PRIMARY_PARTICLE)


def percentiles(median: float, spread: float) -> dict[str, float]:
    """Dv10 to Dv90 of a log-normal distribution, which narrows as growth takes up the fines."""
    log_deviation = spread * (median / 100) ** -0.15
    return {name: median * exp(score * log_deviation) for name, score in _NORMAL_SCORES.items()}
