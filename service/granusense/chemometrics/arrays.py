"""Array types. Shapes in docstrings use N rows, K inputs, M targets, A components and L localizations."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]
