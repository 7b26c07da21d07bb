"""Samples taken from a buffer at given moments, under the live line's rules."""

from collections import defaultdict
from collections.abc import Sequence
from math import isnan
from pathlib import PureWindowsPath

import numpy as np

from granusense.errors import UserError
from granusense.files.spectra import Measured
from granusense.model.buffer import Buffer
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
        if not (isinstance(last, Spectrum) and np.array_equal(spectrum.values, last.values, equal_nan=True)):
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
