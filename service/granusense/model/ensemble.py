"""One regression, or the plain mean of several."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.model.features import Features
from granusense.model.inputs import Samples
from granusense.model.regression import Regression, Scores


@dataclass(frozen=True, eq=False)
class Member:
    features: Features
    regression: Regression


class Verdicts(NamedTuple):
    estimates: Array  # (N, M)
    spread: Array  # (N, M): the standard deviation among the cells
    t2: Array  # (N,)
    q: Array


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The first cell of the first member did best in calibration. It gives T² and Q."""

    members: tuple[Member, ...]

    @property
    def lead(self) -> Member:
        return self.members[0]

    @property
    def work(self) -> int:
        return sum(member.regression.work for member in self.members)

    def score(self, samples: Samples) -> tuple[Samples, Verdicts]:
        """Also the samples as the lead preprocessed them."""
        lead, *others = self.members
        treated = lead.features.treat(samples)
        scores = [lead.regression.score(lead.features.columns(treated))]
        scores += [member.regression.score(member.features(samples)) for member in others]
        return treated, combine(scores)


def combine(scores: list[Scores]) -> Verdicts:
    cells, t2, q = scores[0]
    if len(scores) == cells.shape[1] == 1:
        return Verdicts(cells[:, 0], np.zeros(cells[:, 0].shape), t2, q)
    cells = np.concatenate([score.estimates for score in scores], axis=1)
    return Verdicts(cells.mean(axis=1), cells.std(axis=1), t2, q)
