"""The two kinds of regression, behind one face."""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Literal, NamedTuple

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.chemometrics.lwpls import LocalPLS
from granusense.chemometrics.pls import PLSFit
from granusense.chemometrics.scaling import Scaling


@dataclass(frozen=True)
class Cell:
    """One point of the grid that calibration searches."""

    components: int
    localization: float | None = None  # None: plain PLS


class Scores(NamedTuple):
    estimates: Array  # (N, cells, M)
    t2: Array  # (N,), of the first cell, as is Q
    q: Array


def grid_of(cells: tuple[Cell, ...]) -> tuple[list[float], list[int], list[int]]:
    """The localizations to solve for, and each cell's place (L, A) among the results."""
    localizations = list(dict.fromkeys(cell.localization or inf for cell in cells))
    places = [localizations.index(cell.localization or inf) for cell in cells]
    return localizations, places, [cell.components - 1 for cell in cells]


@dataclass(frozen=True, eq=False)
class GlobalRegression:
    fit: PLSFit
    cells: tuple[Cell, ...]
    kind: Literal["pls"] = "pls"

    @property
    def work(self) -> int:
        """Multiplications in one prediction, roughly."""
        return self.fit.rotations.size

    @cached_property
    def _kept(self) -> Array:
        """(cells, A): 1 for the components that each cell uses."""
        return np.array(
            [np.arange(self.fit.components) < cell.components for cell in self.cells], dtype=float
        )

    @cached_property
    def _slopes(self) -> Array:
        return (self._kept.T[:, :, None] * self.fit.y_loadings.T[:, None]).reshape(self.fit.components, -1)

    def _project(self, X: Array) -> tuple[Array, Array, Array, Array]:
        scaled = (X - self.fit.x_mean) / self.fit.x_scale
        scores = scaled @ self.fit.rotations
        first = scores * self._kept[0]
        return scaled, scores, first, scaled - first @ self.fit.loadings.T

    def score(self, X: Array) -> Scores:
        _, scores, first, residuals = self._project(X)
        return Scores(
            (scores @ self._slopes).reshape(len(X), len(self.cells), -1) + self.fit.y_mean,
            np.vecdot(first, first / self.fit.score_variance),
            np.vecdot(residuals, residuals),
        )

    def contributions(self, x: Array) -> tuple[Array, Array]:
        """Each input's part of T² and of Q."""
        scaled, _, first, residuals = self._project(x)
        return scaled * (self.fit.rotations @ (first / self.fit.score_variance)), residuals**2


@dataclass(frozen=True, eq=False)
class LocalRegression:
    X: Array
    Y: Array
    scaling: Scaling
    cells: tuple[Cell, ...]
    kind: Literal["lwpls"] = "lwpls"

    @property
    def work(self) -> int:
        localizations, _, counts = self._grid
        return self.X.size * (max(counts) + 1) * len(localizations)

    @cached_property
    def _grid(self) -> tuple[list[float], list[int], list[int]]:
        return grid_of(self.cells)

    @cached_property
    def _library(self) -> LocalPLS:
        return LocalPLS(self.X, self.Y, self.scaling)

    def score(self, X: Array) -> Scores:
        localizations, places, counts = self._grid
        local = self._library.solve(X, max(counts) + 1, localizations)
        assert local.t2 is not None
        assert local.q is not None
        return Scores(local.estimates[:, places, counts], local.t2[:, 0, counts[0]], local.q[:, 0, counts[0]])

    def contributions(self, x: Array) -> tuple[Array, Array]:
        return self._library.contributions(x, self.cells[0].components, self.cells[0].localization or inf)


Regression = GlobalRegression | LocalRegression
