"""The range of a model's calibration spectra, to be drawn behind a live one. No gate uses it."""

from dataclasses import dataclass

from granusense.chemometrics.arrays import Array


@dataclass(frozen=True, eq=False)
class Envelope:
    lower: Array
    upper: Array

    @classmethod
    def around(cls, spectra: Array) -> "Envelope | None":
        return cls(spectra.min(axis=0), spectra.max(axis=0)) if spectra.size else None
