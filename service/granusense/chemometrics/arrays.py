"""Array types. Shapes in docstrings use N rows, K inputs, M targets, A components and L localizations."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]


def runs(linked: Mask) -> Index:
    """The first and last row of each run, (runs, 2). `linked` is true between two rows of one run."""
    return np.flatnonzero(np.diff(linked, prepend=False, append=False)).reshape(-1, 2)
