"""Whether a batch stands out. Its rows are correlated, so each batch counts as one observation."""

import numpy as np
from scipy.special import stdtr

from granusense.chemometrics.arrays import Array

# The chance of a false alarm that a method allows itself in a whole campaign.
LEVEL = 0.01
# With fewer, the other batches say nothing about how much batches differ.
FEWEST_BATCHES = 4


def most_outliers(batches: int) -> int:
    """Beyond a quarter of the campaign, they are a second population."""
    return batches // 4


def excess_p(sizes: Array, usual: Array, least_spread: float) -> Array:
    """The chance that one more batch like the `usual` (B, ...) reaches `sizes`: a t-test on logarithms.

    `least_spread` keeps batches that happen to agree closely from making a small difference significant.
    """
    tiny = np.finfo(np.float64).tiny
    logs, count = np.log(np.maximum(usual, tiny)), len(usual)
    spread = np.maximum(logs.std(axis=0, ddof=1), least_spread) * np.sqrt(1 + 1 / count)
    p: Array = stdtr(count - 1, (logs.mean(axis=0) - np.log(np.maximum(sizes, tiny))) / spread)
    return p
