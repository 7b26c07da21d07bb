"""The task that drives one line, and hands its states to whoever listens."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from granusense.config.line import LineSection
from granusense.live.events import BatchRun, Event, LineState
from granusense.live.line import Line
from granusense.live.snapshot import Snapshot
from granusense.model.model import Model
from granusense.runtime import clock
from granusense.runtime.metrics import Metrics

# Ages are checked at least this often, however long the line's period.
LONGEST_SLEEP = 0.25

Listener = Callable[[LineState], None]


class LineRunner:
    """Only `run` touches the line, so a heavy line can be worked in a thread without locks."""

    def __init__(self, name: str, config: LineSection, metrics: Metrics) -> None:
        self.name, self.config = name, config
        self.line = Line(name, config, clock.to_utc)
        self.state = self.line.state
        self.on_period: list[Callable[[], None]] = []
        self.on_snapshot: list[Callable[[Snapshot], None]] = []
        self._metrics = metrics
        self._listeners: list[Listener] = []
        self._inbox: deque[Callable[[], None]] = deque()
        self._wake = asyncio.Event()

    def deliver(self, event: Event) -> None:
        self._enqueue(partial(self.line.intake.take, event))

    def resume(self, run: BatchRun) -> None:
        self._enqueue(partial(self.line.intake.buffer.resume_batch, run.id, clock.to_steady(run.start)))

    def install(self, model: Model) -> None:
        self._enqueue(partial(self.line.install, model))

    def withdraw(self, name: str, reason: str) -> None:
        self._enqueue(partial(self.line.withdraw, name, reason))

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """`listener` is called with each new state, and must return at once."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def run(self) -> None:
        loop, period_end = asyncio.get_running_loop(), clock.now()
        try:
            while True:
                self._wake.clear()
                while self._inbox:
                    self._inbox.popleft()()
                now = clock.now()
                period_over = now >= period_end
                if period_over:
                    period_end += self.config.period * (1 + (now - period_end) // self.config.period)
                await self._advance(now, period_over)
                timer = loop.call_later(min(period_end - clock.now(), LONGEST_SLEEP), self._wake.set)
                await self._wake.wait()
                timer.cancel()
        finally:
            self._publish(self.line.without_data("the service has stopped"))

    def _enqueue(self, change: Callable[[], None]) -> None:
        self._inbox.append(change)
        self._wake.set()

    async def _advance(self, now: float, period_over: bool) -> None:
        work = self.line.advance(now, period_over)
        states = await asyncio.to_thread(list, work) if self.line.heavy else list(work)
        if states:
            self._metrics.step_seconds.labels(self.name).observe(clock.now() - now)
        for snapshot in self.line.camera.develop():
            for keep in self.on_snapshot:
                keep(snapshot)
        for state in states:
            self._publish(state)
        if period_over:
            for callback in self.on_period:
                callback()

    def _publish(self, state: LineState) -> None:
        previous, self.state = self.state, state
        for name, output in state.outputs.items():
            if output.prediction != previous.outputs[name].prediction:
                self._metrics.predictions.labels(self.name, name, output.prediction.status).inc()
        for listener in self._listeners:
            listener(state)
