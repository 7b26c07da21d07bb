"""The monitored items of a session, and how a notification becomes a reading."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from asyncua import ua

from granusense.config.line import SPECTRUM, spoken
from granusense.live.events import Reading
from granusense.model.prediction import Problem
from granusense.opcua import adi
from granusense.opcua.timing import ServerClock, SourceClocks, seconds
from granusense.opcua.values import to_input
from granusense.runtime.runner import LineRunner

_GONE = (ua.StatusCodes.BadNodeIdUnknown, ua.StatusCodes.BadNodeIdInvalid)


class Feed:
    """What one server has for one line since the last delivery."""

    def __init__(self, runner: LineRunner) -> None:
        self.runner = runner
        self.readings: list[Reading] = []
        spectrum = runner.config.spectrum
        self.stream = adi.AdiStream(has_configured_axis=bool(spectrum and spectrum.axis))

    def drain(self, until: float) -> list[Reading]:
        readings, self.readings = [*self.readings, *self.stream.readings(until)], []
        return readings


@dataclass(eq=False)
class Item:
    feed: Feed
    input: str
    node: str
    part: str | None = None  # of the ADI stream at `node`
    wants_timestamps: bool = False  # even when the value stays the same
    monitored: int | None = None  # the server's id for it
    missing: bool = True
    reported: bool = False

    @property
    def is_spectrum(self) -> bool:
        return self.input == SPECTRUM and self.part in (None, adi.DATA)

    def record(self, time: float, value: object) -> None:
        if self.part:
            self.feed.stream.take(self.part, time, value)
        else:
            self.feed.readings.append(Reading(self.input, time, value))  # type: ignore[arg-type]

    def notify(self, data: ua.DataValue, published: float, clock: ServerClock, sources: SourceClocks) -> None:
        first, self.reported = not self.reported, True
        self.missing |= data.StatusCode is not None and data.StatusCode.value in _GONE
        name = SPECTRUM if self.is_spectrum else self.part or self.input
        value = data if self.part == adi.AXIS else to_input(name, data)
        stamp = seconds(data.SourceTimestamp)
        measured: float | Problem | None
        if isinstance(value, Problem):
            measured = published
        elif stamp is None:
            measured = None if first else published
        elif first:
            measured = sources.first(id(self), stamp, published)
        else:
            measured = (sources.spectrum if self.is_spectrum else sources.tag)(id(self), stamp, published)

        if isinstance(measured, Problem):
            self.record(
                clock.steady(published), Problem(measured.status, f"{spoken(name)} {measured.reason}")
            )
        elif measured is not None:
            self.record(clock.steady(measured), value)
        elif not self.is_spectrum:  # a tag holds whatever its age, but a spectrum of unknown age is worthless
            self.record(clock.steady(published), value)


def items_on(server: str, feeds: Iterable[Feed]) -> Iterator[Item]:
    for feed in feeds:
        config = feed.runner.config
        for name, section in config.inputs.items():
            if config.sources[name] != server:
                continue
            if name == SPECTRUM and config.spectrum and config.spectrum.adi:
                yield from (Item(feed, name, section.node, part) for part in adi.PARTS)
            else:
                ages = name in config.tags and config.tags[name].max_age is not None
                yield Item(feed, name, section.node, wants_timestamps=ages)
