"""Connects the lines to the store."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress

from granusense.config.store import HistorySection
from granusense.runtime import clock
from granusense.runtime.metrics import Metrics
from granusense.runtime.recording import Recording
from granusense.runtime.runner import LineRunner
from granusense.store.database import Database, StoreUnavailableError
from granusense.store.spool import Spool

LAST_FLUSH_TIMEOUT = 5.0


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
