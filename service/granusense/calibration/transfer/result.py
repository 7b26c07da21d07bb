"""What both methods of transfer start from, and what they hand back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from granusense.calibration.join import commonest_signal
from granusense.chemometrics.arrays import Array
from granusense.errors import UserError
from granusense.files.options import SpectraOptions
from granusense.files.spectra import read_spectra
from granusense.model.inputs import Samples, SpectrumInput
from granusense.model.model import Model


@dataclass(frozen=True)
class Adapted:
    model: Model
    samples: Samples  # that it was fitted on, from the new instrument
    errors: Array  # (N, targets), of held-out samples
    record: dict[str, Any]  # for the provenance
    simulated: bool
    notes: list[str]


def instrument(wanted: SpectrumInput, paths: Sequence[Path], options: SpectraOptions) -> SpectrumInput:
    """The model's spectrum, as recorded by the instrument that wrote these files."""
    spectra = [m.spectrum for m in read_spectra(paths, options, timed=False)]
    if not spectra:
        raise UserError(f"{paths[0]}: there are no spectra in it; export them again")
    axis = Counter(spectrum.axis for spectrum in spectra).most_common(1)[0][0]
    signal, percent = commonest_signal([replace(s, signal=s.signal or wanted.signal) for s in spectra])
    return replace(wanted, recorded=axis or wanted.recorded, signal=signal, percent=percent)
