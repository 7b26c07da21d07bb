"""The two kinds of regression, behind one face."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.chemometrics.lwpls import LocalPLS
from granusense.chemometrics.pls import PLSFit
from granusense.chemometrics.scaling import Scaling


class Scores(NamedTuple):
    estimates: Array  # (N, M)
    t2: Array  # (N,)
    q: Array  # (N,)


@dataclass(frozen=True, eq=False)
class GlobalRegression:
    fit: PLSFit
    kind: Literal["pls"] = "pls"

    @property
    def work(self) -> int:
        """Multiplications in one prediction, roughly."""
        return self.fit.rotations.size

    def _project(self, X: Array) -> tuple[Array, Array, Array]:
        scaled = (X - self.fit.x_mean) / self.fit.x_scale
        scores = scaled @ self.fit.rotations
        return scaled, scores, scaled - scores @ self.fit.loadings.T

    def score(self, X: Array) -> Scores:
        _, scores, residuals = self._project(X)
        return Scores(
            scores @ self.fit.y_loadings.T + self.fit.y_mean,
            np.vecdot(scores, scores / self.fit.score_variance),
            np.vecdot(residuals, residuals),
        )

    def contributions(self, x: Array) -> tuple[Array, Array]:
        """Each input's part of T² and of Q."""
        scaled, scores, residuals = self._project(x)
        return scaled * (self.fit.rotations @ (scores / self.fit.score_variance)), residuals**2


@dataclass(frozen=True, eq=False)
class LocalRegression:
    X: Array
    Y: Array
    scaling: Scaling
    components: int
    localization: float
    kind: Literal["lwpls"] = "lwpls"

    @property
    def work(self) -> int:
        return self.X.size * self.components

    @cached_property
    def _library(self) -> LocalPLS:
        return LocalPLS(self.X, self.Y, self.scaling)

    def score(self, X: Array) -> Scores:
        local = self._library.solve(X, self.components, [self.localization])
        assert local.t2 is not None
        assert local.q is not None
        return Scores(local.estimates[:, 0, -1], local.t2[:, 0, -1], local.q[:, 0, -1])

    def contributions(self, x: Array) -> tuple[Array, Array]:
        return self._library.contributions(x, self.components, self.localization)


Regression = GlobalRegression | LocalRegression
