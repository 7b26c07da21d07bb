"""Calibration rows prepared once, and the many weighted fits that share them without a copy."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.chemometrics.kernel import Components, extract
from granusense.chemometrics.products import LONE, STACKED
from granusense.chemometrics.scaling import Scaling, centre

# The smallest parts of a column's spread and of its level that stand clear of rounding.
_SPREAD_RESOLUTION = 1e-13
_LEVEL_RESOLUTION = 2e-15

# Fits are run in blocks of about this many numbers an array: enough for fast products, and still in cache.
BLOCK = 2**19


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

    def rotated(self, coordinates: Array) -> Self:
        """The same rows as `coordinates` (N, N) in an orthonormal basis, which changes no PLS result."""
        noise = np.full(coordinates.shape[1], self.noise.max())
        return replace(self, rows=np.ascontiguousarray(coordinates), noise=noise)

    def fit(self, components: int, weights: Array | None = None) -> Components:
        """A single model, under optional row weights (N,) that sum to 1."""
        if weights is None:
            weights = np.full(len(self.rows), 1 / len(self.rows))
        return extract(WeightedRows(self, weights[None]), components, self.y_scale)


class WeightedRows:
    """B fits to one library. A score has one coordinate a row.

    Each fit has its own row weights (B, N), which sum to 1, and may rescale the columns by `stretch` (B, K).
    """

    def __init__(self, library: Library, weights: Array, stretch: Array | None = None) -> None:
        mean: Array = weights.dot(library.rows)
        self.x_mean = mean if stretch is None else mean * stretch
        self.noise = library.noise if stretch is None else library.noise * stretch**2
        # Measured from the heaviest row, the pull of very light rows on the mean is not rounded away.
        anchor = library.targets.take(weights.argmax(axis=1), axis=1)[..., None]
        targets = library.targets[:, None] - anchor
        shift = np.vecdot(targets, weights)[..., None]
        self.y_mean = (anchor + shift)[..., 0].T
        self.weighted_targets = (targets - shift) * weights

        lone = len(weights) == len(targets) == 1 and stretch is None
        self.products = LONE if lone else STACKED
        self._weights: Array = weights[0] if lone else weights
        self._mean: Array = mean[0] if lone else mean
        self._rows, self._stretch, self._ones = library.rows, stretch, np.ones(len(library.rows))

    def score(self, directions: Array) -> Array:
        if self._stretch is not None:
            directions = directions * self._stretch
        scores: Array = directions.dot(self._rows.T)
        scores -= self.products.inner(scores, self._weights)
        return scores

    def weigh(self, scores: Array) -> Array:
        return scores * self._weights

    def covariance(self, weighted: Array) -> Array:
        if weighted.ndim == 1:
            products, total = weighted.dot(self._rows), weighted.dot(self._ones)
        else:
            flat, shape = weighted.reshape(-1, len(self._rows)), (*weighted.shape[:2], -1)
            products, total = flat.dot(self._rows).reshape(shape), flat.dot(self._ones).reshape(shape)
        # The total is zero but for rounding, which under sharp weights would outweigh the light rows.
        centred: Array = products - total * self._mean
        return centred if self._stretch is None else centred * self._stretch
