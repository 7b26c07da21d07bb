"""Vector products for a stack of fits, and their much cheaper calls for a lone fit with no stack axis."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from granusense.chemometrics.arrays import Array, Mask


class Products(NamedTuple):
    inner: Callable[[Array, Array], Array]  # its result broadcasts against the vectors
    matvec: Callable[[Array, Array], Array]
    vecmat: Callable[[Array, Array], Array]


STACKED = Products(partial(np.vecdot, keepdims=True), np.matvec, np.vecmat)
LONE = Products(np.ndarray.dot, np.ndarray.dot, np.ndarray.dot)


def everywhere(mask: Mask) -> bool:
    """`mask.all()`, in a third of the time on a small mask."""
    return bool(np.count_nonzero(mask) == mask.size)
