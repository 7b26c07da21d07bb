"""Samples taken from a buffer at given moments, under the live line's rules."""

from collections import defaultdict
from collections.abc import Sequence
from math import isnan
from pathlib import PureWindowsPath

import numpy as np

from granusense.errors import UserError
from granusense.files.spectra import Measured
from granusense.model.buffer import Buffer
from granusense.model.inputs import Inputs, Samples
from granusense.model.prediction import Problem
from granusense.model.spectrum import Spectrum


def play_spectra(measured: Sequence[Measured], into: Buffer) -> list[int]:
    """Returns each spectrum's number in the buffer. A copy of the one before it gets that one's."""
    if timeless := next((m for m in measured if isnan(m.time)), None):
        raise UserError(
            f"{timeless.source}: the spectrum does not say when it was measured; give it a time, "
            "or join by name with spectrum.match"
        )
    numbers, spectra = [0] * len(measured), into.spectra
    for index in sorted(range(len(measured)), key=lambda index: measured[index].time):
        spectrum, last = measured[index].spectrum, spectra.latest
        if not (isinstance(last, Spectrum) and np.array_equal(spectrum.values, last.values)):
            spectra.record(measured[index].time, spectrum)
        numbers[index] = len(spectra.times) - 1
    return numbers


def by_name(measured: Sequence[Measured]) -> dict[str, list[int]]:
    """The spectra that each case-folded name may mean. Only a file may be named without folder or ending."""
    named = defaultdict(list)
    for index, spectrum in enumerate(measured):
        name = spectrum.source.casefold()
        shorter = {PureWindowsPath(name).name, PureWindowsPath(name).stem} if spectrum.is_file else set()
        for key in ({name} | shorter) - {""}:
            named[key].append(index)
    return named


def stack(inputs: Inputs, rows: Sequence[Samples | Problem]) -> tuple[Samples, dict[int, Problem]]:
    """One array for all rows, with NaN in those that have a problem."""
    points = len(inputs.spectrum.axis) if inputs.spectrum else 0
    samples = Samples(np.full((len(rows), len(inputs.tags)), np.nan), np.full((len(rows), points), np.nan))
    problems = {}
    for index, row in enumerate(rows):
        if isinstance(row, Problem):
            problems[index] = row
        else:
            samples.tags[index], samples.spectra[index] = row.tags[0], row.spectra[0]
    return samples, inputs.problems(samples) | problems
