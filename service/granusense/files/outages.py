"""The times at which a historian's last value no longer holds."""

from collections.abc import Sequence

import numpy as np

from granusense.chemometrics.arrays import Array
from granusense.files.historian import Export
from granusense.files.readings import Stop
from granusense.model.prediction import Cause, Problem

# Without `max_gap`, silence is an outage after this long, or after so many usual intervals.
SHORTEST_OUTAGE = 600
USUAL_INTERVALS = 5
NOT_LOGGING = Problem(Cause.TOO_OLD, "the historian was not logging at that time")


def usual_gap(times: Array) -> float:
    """The longest silence that is still part of a steady series."""
    steps = np.diff(np.unique(times))
    return USUAL_INTERVALS * float(np.median(steps)) if len(steps) else 0


def outages(tag: str, exports: Sequence[Export], max_gap: float | None) -> list[Stop]:
    """Each marker, the last reading before each long silence in the tag's exports, and their end."""
    holders = [export for export in exports if tag in export.tags]
    covering = holders + [export for export in exports if _continues(export, holders)]
    moments = np.unique(np.concatenate([export.times.seconds for export in covering]))
    longest = max_gap or max(SHORTEST_OUTAGE, usual_gap(moments))
    silent = Problem(
        Cause.TOO_OLD,
        f"the historian had logged nothing for over {longest:g} s; if nothing had changed, raise max_gap",
    )
    after = np.nextafter(moments, np.inf)
    return [
        *((time, silent) for time in after[:-1][np.diff(moments) > longest].tolist()),
        (float(after[-1]), Problem(Cause.TOO_OLD, f"the export of {tag} had ended")),
        *((time, NOT_LOGGING) for export in exports for time in export.stops.tolist()),
    ]


def _continues(export: Export, holders: list[Export]) -> bool:
    """Another stretch of the same long log, in which the tag happened not to change."""
    if not any(export.logged & holder.logged for holder in holders):
        return False
    first, last = export.times.seconds.min(), export.times.seconds.max()
    middles = ((holder.times.seconds.min() + holder.times.seconds.max()) / 2 for holder in holders)
    return not any(first <= middle <= last for middle in middles)
