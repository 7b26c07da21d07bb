"""What every method is given, how it judges a set of columns, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from granusense.chemometrics.arrays import Array, Index
from granusense.chemometrics.scaling import Scaling
from granusense.chemometrics.validation import cross_validate_pls

MOST_COMPONENTS = 20
# Errors within this part of the lowest are a tie, which the simpler candidate wins.
NEAR_TIE = 0.01
# Unit-free figures are compared to this many decimals, so that rounding decides nothing.
DECIMALS = 9


@dataclass(frozen=True)
class Selection:
    kept: Index  # ascending, never empty
    scores: Array  # (K,): the importance of each column; higher is better


@dataclass(frozen=True)
class Problem:
    X: Array  # (N, K)
    Y: Array  # (N, M), none constant
    folds: Sequence[Index]
    scaling: Scaling
    edges: Index  # where each spectral range begins, then K

    @property
    def ranges(self) -> list[Index]:
        """The columns of each spectral range."""
        return [np.arange(start, stop) for start, stop in pairwise(self.edges)]

    @property
    def target_spread(self) -> Array:
        """(M,)."""
        spread: Array = self.Y.std(axis=0, ddof=1)
        return spread

    def errors(self, columns: Index | None = None) -> Array:
        """(A,): RMSECV at each component count, in units of the targets' spread. By default, of all of X."""
        X = self.X if columns is None else self.X.take(columns, axis=1)
        smallest_training_set = len(X) - max(map(len, self.folds), default=0)
        components = max(1, min(MOST_COMPONENTS, X.shape[1], smallest_training_set - 2))
        rmse = cross_validate_pls(X, self.Y, self.folds, components, self.scaling).rmse(self.Y)[0]
        errors: Array = np.sqrt(((rmse / self.target_spread) ** 2).mean(axis=-1))
        return errors

    def components(self) -> int:
        """The fewest components that do about as well on all of X as any."""
        return _first_near_lowest(self.errors()) + 1

    def best_of(self, candidates: Sequence[Index]) -> Index:
        """The set of columns with the lowest RMSECV or, on a near tie, with the fewest columns."""
        by_size = sorted(candidates, key=len)
        return by_size[_first_near_lowest(np.array([self.errors(columns).min() for columns in by_size]))]


def _first_near_lowest(errors: Array) -> int:
    return int(np.argmax(errors <= errors.min() * (1 + NEAR_TIE) + 10.0**-DECIMALS))
