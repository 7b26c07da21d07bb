"""Whether a falling quantity is under its target, and not just by luck."""

from collections import deque
from statistics import fmean

import numpy as np

IN_A_ROW = 3
# Frequent readings have more chances to be lucky, so this share of the phase's must agree, if that is more.
SHARE_IN_A_ROW = 0.04
REMEMBERED = 60
# In standard deviations of the scatter. Without it the verdict would flicker.
CLEARANCE = 1.5
# The median size of a second difference of white noise whose standard deviation is 1.
MEDIAN_BEND = 0.6745 * 6**0.5


class Confirmation:
    """Slow to declare, and withdrawn by a single reading."""

    def __init__(self, target: float) -> None:
        self.reached = False
        self.target = target
        self._bounds: deque[float] = deque(maxlen=REMEMBERED)
        self._seen = self._under = 0

    @property
    def needed(self) -> int:
        """How many readings in a row must be under the target."""
        return min(max(IN_A_ROW, int(SHARE_IN_A_ROW * self._seen)), REMEMBERED)

    @property
    def margin(self) -> float:
        """By how much their mean must clear it. The median ignores the step at a change of model."""
        if len(self._bounds) < IN_A_ROW:
            return 0.0
        return CLEARANCE * float(np.median(np.abs(np.diff(self._bounds, 2)))) / MEDIAN_BEND

    def add(self, upper: float, doubtful: bool = False) -> None:
        # A model that is asked more often than its inputs change repeats itself, which confirms nothing.
        if not doubtful and upper not in list(self._bounds)[-IN_A_ROW:]:
            self._bounds.append(upper)
            self._seen, self._under = self._seen + 1, self._under + 1
        if not upper < self.target:
            self.interrupt()
        elif self._under >= self.needed and not self.reached:
            self.reached = fmean(list(self._bounds)[-self.needed :]) < self.target - self.margin

    def interrupt(self) -> None:
        self.reached, self._under = False, 0
