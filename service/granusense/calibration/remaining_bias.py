"""Whether a recalibrated model agrees with the latest lab results.

Its own drift signal could not tell: old and new rows that disagree widen its interval until the bias fits in.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from granusense.calibration.feedback import Reference
from granusense.model.inputs import Inputs, Samples, stack
from granusense.model.model import Model

LATEST_BATCHES = 8
CONFIDENCE = 0.95
# Below this share of half the interval a bias does no harm, however sure it is.
HARMLESS = 0.25


class Bias(NamedTuple):
    target: str
    unit: str
    mean: float
    batches: int
    remains: bool


def latest_biases(model: Model, offered: Inputs, references: Sequence[Reference]) -> list[Bias]:
    """`references` are oldest first. Each batch counts once, as its errors are largely shared."""
    batches = np.array([row.batch for row in references])
    latest = list(dict.fromkeys(batches.tolist()))[-LATEST_BATCHES:]
    samples, _ = stack(offered, [row.sample for row in references])
    names = [tag.name for tag in offered.tags]
    chosen = [names.index(tag.name) for tag in model.inputs.tags]
    estimates = model.ensemble.score(Samples(samples.tags[:, chosen], samples.spectra))[1].estimates
    errors = estimates - np.array([row.values for row in references])
    means = np.array([errors[batches == batch].mean(axis=0) for batch in latest])
    count, biases = len(latest), []
    for target, own, level in zip(model.targets, means.T, estimates.mean(axis=0), strict=True):
        chance = stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * stats.sem(own) if count > 2 else 0.0
        remains = abs(own.mean()) > max(chance, HARMLESS * target.half_width(float(level)))
        biases.append(Bias(target.name, target.unit, float(own.mean()), count, bool(remains)))
    return biases
