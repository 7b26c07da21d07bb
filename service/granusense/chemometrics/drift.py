"""An exponentially weighted moving average (EWMA) of standardised errors, one step a batch."""

from collections.abc import Hashable, Iterable, Iterator

WEIGHT = 0.2
# Three of the average's own standard deviations, √(WEIGHT / (2 - WEIGHT)), for errors whose own is 1.
LIMIT = 1.0
# One wrong lab result then cannot take an average of 0 past the limit.
CLIP = 4.0


def smoothed_errors(errors: Iterable[float], batches: Iterable[Hashable]) -> Iterator[float]:
    """The average as it stood after each error.

    Much of an error is shared by its whole batch, so a batch counts once, by its mean. That mean varies no
    more than a single error does, however much is shared and however often the batch is sampled.
    """
    before = level = total = count = 0.0
    running: Hashable = object()
    for error, batch in zip(errors, batches, strict=True):
        if batch != running:
            running, before, total, count = batch, level, 0.0, 0.0
        total, count = total + max(-CLIP, min(error, CLIP)), count + 1
        level = before + WEIGHT * (total / count - before)
        yield level
