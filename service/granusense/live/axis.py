"""The axis of spectra that arrive as bare arrays."""

import numpy as np

from granusense.config.line import AxisSection
from granusense.model.prediction import SPECTRUM, Cause, Problem
from granusense.model.spectrum import MAX_POINTS, Axis, Spectrum

# An FT instrument may gain or lose a point when it is recalibrated: 2,201 become 2,202.
LENGTH_TOLERANCE = 0.001


class NodeAxis:
    """Spreading a truncated array over the whole range would move every band, so the length is held to:
    the configured one, or else that of a model calibrated on the same range, or else the longest seen.
    """

    def __init__(self, section: AxisSection) -> None:
        self._section = section
        self._points = section.points
        self._longest = 0
        self._axis: Axis | None = None

    def expect(self, recorded: Axis) -> None:
        ends = np.sort(recorded.points_in(self._section.unit)[[0, -1]])
        same_range = np.allclose(ends, sorted([self._section.start, self._section.stop]), rtol=1e-4)
        if same_range and self._section.points is None:
            self._points = len(recorded)

    def attach(self, spectrum: Spectrum) -> Spectrum | Problem:
        points = len(spectrum.values)
        if not 4 <= points <= MAX_POINTS:
            return Problem(Cause.BAD_VALUE, f"the spectrum has {points} points", SPECTRUM)
        self._longest = max(self._longest, points)
        expected = self._points or self._longest
        if abs(points - expected) > LENGTH_TOLERANCE * expected:
            return Problem(
                Cause.BAD_VALUE,
                f"the spectrum has {points} points, not {expected}; if that is right, set axis.points",
                SPECTRUM,
            )
        if self._axis is None or len(self._axis) != points:
            self._axis = spread(self._section, points)
        return Spectrum(spectrum.values, self._axis, spectrum.signal)


def spread(section: AxisSection, points: int) -> Axis:
    return Axis(np.linspace(section.start, section.stop, points), section.unit)
