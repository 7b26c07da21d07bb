"""Calibration rows prepared once, and the many weighted fits that share them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.chemometrics.kernel import Components, Problems, extract
from granusense.chemometrics.products import LONE, STACKED
from granusense.chemometrics.scaling import Scaling, centre

# The smallest parts of a column's spread and of its level that stand clear of rounding.
_SPREAD_RESOLUTION = 1e-13
_LEVEL_RESOLUTION = 2e-15

# Fits are run in blocks of about this many numbers an array: enough for fast products, and still in cache.
BLOCK = 2**19
# Up to this many numbers, centring a copy of the rows costs less than centring every product with them.
_SMALL = 2**15


@dataclass(frozen=True)
class Library:
    """Centred and scaled rows, possibly rotated into fewer coordinates."""

    rows: Array  # (N, K)
    targets: Array  # (M, N), in their own units
    x_mean: Array
    x_scale: Array
    y_scale: Array
    noise: Array  # (K,): the variance of each coordinate that is lost in rounding

    @classmethod
    def prepare(cls, X: Array, Y: Array, scaling: Scaling, weights: Array | None = None) -> Self:
        """From X (N, K) and Y (N, M), with optional weights (N,) that sum to 1."""
        if X.ndim != 2 or Y.ndim != 2 or len(X) != len(Y) or not X.size or not Y.size:
            raise ValueError(f"X and Y must be tables with the same rows, not {X.shape} and {Y.shape}")
        if weights is None:
            weights = np.full(len(X), 1 / len(X))
        with np.errstate(invalid="ignore", over="ignore"):
            rows, x_mean, variance = centre(X, weights)
            _, _, y_variance = centre(Y, weights)
        if not (np.isfinite(variance).all() and np.isfinite(y_variance).all()):
            raise ValueError("X and Y must hold only finite numbers")
        x_scale = scaling.divisors(variance)
        if (x_scale != 1).any():
            rows /= x_scale
        noise = _SPREAD_RESOLUTION**2 * variance + (variance > 0) * (_LEVEL_RESOLUTION * x_mean) ** 2
        return cls(rows, Y.T.copy(), x_mean, x_scale, scaling.target_divisors(y_variance), noise / x_scale**2)

    @property
    def wide(self) -> bool:
        """Whether the row space is enough smaller than the input space to be worth working in."""
        return len(self.rows.T) > 1.25 * len(self.rows)

    @cached_property
    def ones(self) -> Array:
        """(N,): a product with these is the cheapest sum."""
        return np.ones(len(self.rows))

    def rotated(self, coordinates: Array) -> Self:
        """The same rows as `coordinates` (N, N) in an orthonormal basis, which changes no PLS result."""
        noise = np.full(coordinates.shape[1], self.noise.max())
        return replace(self, rows=np.ascontiguousarray(coordinates), noise=noise)

    def along(self, directions: Array) -> Array:
        """X v: (..., K) to a new (..., N)."""
        scores: Array = directions.dot(self.rows.T)
        return scores

    def summed(self, weights: Array) -> Array:
        """Xᵀ u: (..., N) to a new (..., K)."""
        sums: Array = weights.dot(self.rows)
        return sums

    def fit(self, components: int, weights: Array | None = None) -> Components:
        """A single model, under optional row weights (N,) that sum to 1."""
        if weights is None:
            weights = np.full(len(self.rows), 1 / len(self.rows))
        return extract(self.weighted(weights[None]), components, self.y_scale)

    def weighted(self, weights: Array, stretch: Array | None = None) -> Problems:
        """The fits of `WeightedRows`, in whichever form is fastest."""
        rows, coordinates = len(self.rows), len(self.noise)
        if rows * coordinates <= _SMALL and _lone(self, weights, stretch):
            return CentredRows(self, weights)
        return WeightedRows(self, weights, stretch)


class WeightedRows:
    """B fits to one library. A score has one coordinate a row.

    Each fit has its own row weights (B, N), which sum to 1, and may rescale the columns by `stretch` (B, K).
    """

    def __init__(self, library: Library, weights: Array, stretch: Array | None = None) -> None:
        mean = library.summed(weights)
        self.x_mean = mean if stretch is None else mean * stretch
        self.noise = library.noise if stretch is None else library.noise * stretch**2
        self._library, self._stretch = library, stretch
        self._weights: Array
        if _lone(library, weights, stretch):
            self.products, self._weights, self._mean = LONE, weights[0], mean[0]
            targets = library.targets[0]
            anchor = targets[weights.argmax()]
        else:
            self.products, self._weights, self._mean = STACKED, weights, mean
            targets = library.targets[:, None]
            anchor = library.targets.take(weights.argmax(axis=1), axis=1)[..., None]
        # Measured from the heaviest row, the pull of very light rows on the mean is not rounded away.
        targets = targets - anchor
        shift = self.products.inner(targets, self._weights)
        self.y_mean = np.asarray(anchor + shift).reshape(-1, len(weights)).T
        self.weighted_targets = ((targets - shift) * self._weights).reshape(-1, *weights.shape)

    def score(self, directions: Array) -> Array:
        if self._stretch is not None:
            directions = directions * self._stretch
        scores = self._library.along(directions)
        scores -= self.products.inner(scores, self._weights)
        return scores

    def weigh(self, scores: Array) -> Array:
        return scores * self._weights

    def covariance(self, weighted: Array) -> Array:
        library = self._library
        if weighted.ndim == 1:
            products, total = library.summed(weighted), weighted.dot(library.ones)
        else:
            flat, shape = weighted.reshape(-1, len(library.rows)), (*weighted.shape[:2], -1)
            products, total = library.summed(flat).reshape(shape), flat.dot(library.ones).reshape(shape)
        # The total is zero but for rounding, which under sharp weights would outweigh the light rows.
        products -= total * self._mean
        return products if self._stretch is None else products * self._stretch


class CentredRows(WeightedRows):
    """A lone fit on its own centred copy of the rows, which leaves each product a single call."""

    def __init__(self, library: Library, weights: Array) -> None:
        super().__init__(library, weights)
        self._centred = library.rows - self._mean

    def score(self, directions: Array) -> Array:
        scores: Array = self._centred.dot(directions)
        return scores

    def covariance(self, weighted: Array) -> Array:
        products: Array = weighted.dot(self._centred)
        return products


def _lone(library: Library, weights: Array, stretch: Array | None) -> bool:
    return len(weights) == len(library.targets) == 1 and stretch is None
