"""A large library in about half the bytes, because a lone fit to it does little but wait on memory.

The rows are turned to their principal axes, and the faint axes are kept in single precision. That is
harmless only while a fit rests on the strong axes and on many rows, so each fit is checked.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from granusense.chemometrics.arrays import Array
from granusense.chemometrics.kernel import Components
from granusense.chemometrics.library import Library
from granusense.chemometrics.products import everywhere

_STRONG_AXES = 32
# With fewer numbers than this on the faint axes, the extra calls cost more than the bytes saved.
_WORTHWHILE = 200_000
# The faint axes must each have less than this part of the first axis's variance.
_FAINT = 1e-4
# A score must have this many times the variance that it draws from the faint axes, to be good to nine digits.
_MARGIN = 1e5
# Turning spreads the first axis's rounding to all, so a score also needs this part of that axis's variance.
_TURNING = 1e-12
# Rounding averages out only over many rows.
_EFFECTIVE_ROWS = 50
# A query magnifies it when its squared length on the faint axes is over this many times the usual one.
_UNUSUAL = 4
# With fewer components there is little to gain, and T² is often so near zero that the rounding shows.
_FEWEST_COMPONENTS = 3
_TINY = 1e-150


@dataclass(frozen=True)
class CompactLibrary(Library):
    """A library for lone fits. `rows` holds only the strong axes."""

    axes: Array  # (K, K), strongest first
    faint: NDArray[np.float32]  # (N, K − strong), in multiples of `unit`
    unit: np.float64  # the usual length of a row on the faint axes

    @classmethod
    def of(cls, library: Library) -> Self | None:
        """The compact form of a library, if it is large and redundant enough to gain from one."""
        rows = library.rows
        tall = len(rows) >= 2 * len(rows.T)  # Otherwise finding and storing the axes costs too much.
        if len(library.targets) > 1 or not tall or rows[:, _STRONG_AXES:].size < _WORTHWHILE:
            return None
        variance, axes = np.linalg.eigh(rows.T @ rows)
        if not variance[-1 - _STRONG_AXES] < _FAINT * variance[-1]:
            return None
        axes = axes[:, ::-1].copy()
        strong, faint = np.split((axes.T @ rows.T).T, [_STRONG_AXES], axis=1)
        noise = np.full(len(axes), library.noise.max() + _TURNING * strong[:, 0].var())
        noise[_STRONG_AXES:] += _MARGIN * faint.var(axis=0)
        unit = np.sqrt(np.vecdot(faint, faint).mean()) + _TINY
        kept = vars(library) | {"rows": strong.copy("F"), "noise": noise}
        return cls(**kept, axes=axes, faint=(faint / unit).astype(np.float32), unit=unit)

    def trusted_fit(self, query: Array, components: int, weights: Array) -> Components | None:
        """The fit for a query (K,) on these axes, under weights (N,); None where it needs full precision."""
        if components < _FEWEST_COMPONENTS:
            return None
        faint = query[_STRONG_AXES:]
        if weights.dot(weights) * _EFFECTIVE_ROWS > 1 or faint.dot(faint) > _UNUSUAL * self.unit**2:
            return None
        fit = self.fit(components, weights)
        return fit if everywhere(fit.found) else None

    def along(self, directions: Array) -> Array:
        scores = super().along(directions[..., :_STRONG_AXES])
        scores += directions[..., _STRONG_AXES:].astype(np.float32).dot(self.faint.T) * self.unit
        return scores

    def summed(self, weights: Array) -> Array:
        # Single precision has little range, so the weights lose their units first.
        size = np.vdot(weights, weights) ** 0.5
        faint = (weights / size).astype(np.float32).dot(self.faint) * (size * self.unit)
        return np.concatenate((super().summed(weights), faint), axis=-1)
