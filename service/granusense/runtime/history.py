"""Connects the lines to the store, and deletes old history where the configuration asks for that."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress

import structlog

from granusense.config.service import HistorySection
from granusense.runtime import clock
from granusense.runtime.metrics import Metrics
from granusense.runtime.recording import Recording
from granusense.runtime.runner import LineRunner
from granusense.store import audit
from granusense.store.database import Database, StoreUnavailableError
from granusense.store.pages import as_time, stored_lines
from granusense.store.purge import count_expired, delete_some, find_expired
from granusense.store.spool import Spool

log = structlog.get_logger()

LAST_FLUSH_TIMEOUT = 5.0

PURGE_EVERY = 3600.0
ROWS_AT_ONCE = 1000
# Between transactions, so that the spool gets its turn to write.
PAUSE = 0.05


class History:
    def __init__(self, database: Database, section: HistorySection, metrics: Metrics) -> None:
        self._database = database
        self.spool = spool = Spool(database, int(section.spool_mb * 2**20))
        metrics.observe("store_up", "1 while records reach the store.", lambda: spool.trouble is None)
        metrics.observe("spool_records", "Records that wait for the store.", lambda: len(spool))
        metrics.observe("records_lost_total", "Records that will never be stored.", lambda: spool.lost)

    @asynccontextmanager
    async def recording(self, runners: Iterable[LineRunner], holder: str) -> AsyncIterator[None]:
        recordings = {runner: Recording(runner, self.spool, holder) for runner in runners}
        # A store that is down must not keep the lines from starting; a runtime is then simply not known.
        with suppress(StoreUnavailableError):
            to_steady = clock.now() - time.time()
            memories = await self._database.read(
                lambda store: [r.recorder.resume(store, to_steady) for r in recordings.values()]
            )
            for runner, memory in zip(recordings, memories, strict=True):
                runner.resume(memory)
        self.spool.start()
        try:
            with ExitStack() as listeners:
                for runner, recording in recordings.items():
                    listeners.enter_context(runner.listening(recording.state))
                yield
        finally:
            await asyncio.to_thread(self.spool.stop, LAST_FLUSH_TIMEOUT)


async def keep_purging(database: Database, keep_days: float, mine: Callable[[str], bool]) -> None:
    while True:
        try:
            await purge(database, keep_days, time.time(), mine)
        except StoreUnavailableError as error:
            log.warning("old history was not purged", reason=str(error))
        await asyncio.sleep(PURGE_EVERY)


async def purge(
    database: Database, keep_days: float, now: float, mine: Callable[[str], bool] = lambda _: True
) -> None:
    cutoff = max(0.0, now - keep_days * 86400)
    for line in filter(mine, await database.read(stored_lines)):
        before, expired = await database.read(find_expired, line, cutoff)
        counts = await database.read(count_expired, expired)
        if not counts:
            continue
        # The entry comes first, so that a kill never leaves a deletion unaccounted for.
        what, why = {"before": as_time(before), **counts}, f"history.keep_days = {keep_days:g}"
        await database.write(audit.append, audit.SERVICE, "history.purge", line, old=what, reason=why)
        for rows in expired:
            while await database.write(delete_some, rows, ROWS_AT_ONCE) == ROWS_AT_ONCE:  # noqa: ASYNC110
                await asyncio.sleep(PAUSE)
        log.info("old history was purged", line=line, **what)
