"""Spectra from a stream of the Analyser Devices model (OPC 10020), which also carries cleaning scans."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from asyncua import ua

from granusense.config.line import SPECTRUM
from granusense.errors import UserError
from granusense.live.axis import LENGTH_TOLERANCE
from granusense.live.events import Reading
from granusense.model.prediction import Problem, bad_input
from granusense.model.signal import Signal
from granusense.model.spectrum import Axis, AxisUnit, Spectrum
from granusense.opcua.session import Session

DATA, COUNTER, RESULT, CYCLE, AXIS = PARTS = (
    "ScaledData",
    "AcquisitionCounter",
    "AcquisitionResultStatus",
    "ExecutionCycle",
    "XAxisDefinition",
)
GOOD = 1
IDLE = 0
SAMPLING = (16, 32784)  # without and with a grab sample
# The standard fixes no order for a scan's parameters. The rest may follow its data and counter by this much.
SETTLE = 0.15
# Data and a count that are further apart than this belong to different scans.
SAME_SCAN = 2.0

_NOT_GOOD = bad_input("the analyser did not mark its scan good")
_UNITS: dict[str, tuple[AxisUnit, float]] = {
    "nm": ("nm", 1),
    **dict.fromkeys(("µm", "μm", "um"), ("nm", 1000)),
    **dict.fromkeys(("cm-1", "cm⁻¹", "cm^-1", "1/cm"), ("cm-1", 1)),
}


async def find_stream(session: Session, node: ua.NodeId) -> dict[str, ua.NodeId]:
    """The stream's parameters by name. Only the axis is optional."""

    async def children(parent: ua.NodeId) -> dict[str, ua.NodeId]:
        references = await session.client.get_node(parent).get_children_descriptions()
        return {reference.BrowseName.Name: reference.NodeId for reference in references}

    found = await children(node)
    if "ParameterSet" in found:
        found |= await children(found["ParameterSet"])
    if missing := [name for name in PARTS if name not in found and name != AXIS]:
        raise ValueError(f"it is not an ADI stream: it lacks {', '.join(missing)}")
    found |= await children(found[DATA])
    return {name: found[name] for name in PARTS if name in found}


def to_axis(data: ua.DataValue, points: int) -> Axis | Problem:
    definition = data.Value and data.Value.Value
    if not isinstance(definition, ua.AxisInformation) or (data.StatusCode and not data.StatusCode.is_good()):
        return bad_input(f"the spectrum's {AXIS} cannot be read")
    spelling = (definition.EngineeringUnits.DisplayName.Text or "").strip()
    if spelling not in _UNITS:
        return bad_input(f'the spectrum\'s axis is in "{spelling}", not in nm or cm-1')
    unit, factor = _UNITS[spelling]
    if definition.AxisSteps:
        steps = np.array(definition.AxisSteps, dtype=float)
    elif definition.AxisScaleType == ua.AxisScaleEnumeration.Linear:
        steps = np.linspace(definition.EURange.Low, definition.EURange.High, points)
    else:
        return bad_input("the spectrum's axis is not linear, and lists no steps")
    if len(steps) != points:
        return bad_input(f"the spectrum has {points} points, but its axis has {len(steps)}")
    try:
        return Axis(steps * factor, unit)
    except UserError as error:
        return bad_input(f"the spectrum's {AXIS} is unusable: {error}")


@dataclass
class _Scan:
    time: float
    spectrum: Spectrum
    counted: float | None = None
    arrived: float = inf  # when we had both its data and its count

    @property
    def settles(self) -> float:
        return self.time + SAME_SCAN if self.counted is None else max(self.time, self.counted) + SETTLE


class AdiStream:
    """Joins the parameters' separate notifications into scans, and passes on only the good samples."""

    def __init__(self, has_configured_axis: bool) -> None:
        self._has_configured_axis = has_configured_axis
        self._changes: list[tuple[float, str, Any]] = []
        self._held: dict[str, Any] = {}
        self._cycles: Signal[object] = Signal(bad_input("the cycle is not known"))
        self._scan: _Scan | None = None
        self._spare_count: float | None = None
        self._points: int | None = None  # under the present axis

    def take(self, part: str, time: float, value: object) -> None:
        self._changes.append((time, part, value))

    def readings(self, until: float) -> Iterator[Reading]:
        # Under one timestamp, the cycle says what the data is, so it comes first.
        changes = sorted(self._changes, key=lambda change: (change[0], change[1] != CYCLE, change[1] != DATA))
        self._changes = []
        for time, part, value in changes:
            if self._scan and (part == DATA or time > self._scan.settles):
                yield from self._finish(self._scan)
            if isinstance(value, Problem):
                yield Reading(SPECTRUM, time, value)
            self._apply(time, part, value)
            if part == RESULT and value != GOOD and not self._scan and self._sampling(time):
                yield Reading(SPECTRUM, time, _NOT_GOOD)  # it may belong to the scan that was passed on
        self._cycles.forget_before(until - 3600)
        if self._scan and self._scan.counted is not None:
            self._scan.arrived = min(self._scan.arrived, until)
            if until > max(self._scan.settles, self._scan.arrived + SETTLE):
                yield from self._finish(self._scan)

    def _sampling(self, time: float) -> bool:
        return self._cycles.at(time) in SAMPLING

    def _apply(self, time: float, part: str, value: object) -> None:
        if part == DATA:
            count, self._spare_count = self._spare_count, None
            if isinstance(value, Spectrum) and self._sampling(time):
                self._scan = _Scan(time, value, count if count and time - count < SAME_SCAN else None)
        elif part == COUNTER and isinstance(value, float) and value != self._held.get(COUNTER):
            if not self._sampling(time):
                self._scan = self._scan if self._scan and self._scan.counted else None
            elif self._scan and self._scan.counted is None:
                self._scan.counted = time
            else:
                self._spare_count = time
        elif part == AXIS:
            self._points = None
        # A stream may already be idle when it publishes the cycle that it has just finished.
        elif part == CYCLE and value != IDLE:
            self._cycles.record(time, value)
        self._held[part] = value

    def _finish(self, scan: _Scan) -> Iterator[Reading]:
        self._scan = None
        if scan.counted is not None:
            yield Reading(SPECTRUM, scan.time, self._judge(scan.spectrum))

    def _judge(self, spectrum: Spectrum) -> Spectrum | Problem:
        result, definition, points = self._held.get(RESULT), self._held.get(AXIS), len(spectrum.values)
        if result != GOOD:
            return result if isinstance(result, Problem) else _NOT_GOOD
        if definition is None:
            if self._has_configured_axis:
                return spectrum
            return bad_input(f"the stream has no {AXIS}; set spectrum.axis")
        axis = definition if isinstance(definition, Problem) else to_axis(definition, points)
        if isinstance(axis, Problem):
            return axis
        self._points = self._points or points
        if abs(points - self._points) > LENGTH_TOLERANCE * self._points:
            return bad_input(f"the spectrum has {points} points, not {self._points}, under the same axis")
        return Spectrum(spectrum.values, axis)
