"""Lines run on a steady clock, so that setting the computer's time cannot age or revive a reading."""

import time
from datetime import UTC, datetime

now = time.monotonic


def to_utc(steady: float) -> datetime:
    return datetime.fromtimestamp(steady + time.time() - now(), UTC)


def to_steady(moment: datetime) -> float:
    return moment.timestamp() - time.time() + now()
