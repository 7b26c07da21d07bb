"""Plain words for why a gate closed."""

import numpy as np

from granusense.chemometrics.arrays import Array, Index
from granusense.model.inputs import Inputs
from granusense.model.units import quantity

BANDS = 12


def worst_input(
    inputs: Inputs, tags: Array, tag_parts: Array, point_parts: Array, points: Index | None
) -> str:
    """The tag or spectral band with the largest part of a statistic, as the subject of a sentence."""
    if inputs.spectrum is not None and len(point_parts):
        axis = inputs.spectrum.axis
        bands = min(BANDS, len(axis))
        band_of = np.arange(len(axis)) * bands // len(axis)
        band_parts = np.bincount(band_of if points is None else band_of[points], point_parts, bands)
        if not len(tag_parts) or band_parts.max() > tag_parts.max():
            band = axis.points[band_of == band_parts.argmax()]
            return f"the spectrum (most at {band[0]:.0f} to {band[-1]:.0f} {axis.unit})"
    worst = int(tag_parts.argmax())
    tag = inputs.tags[worst]
    return f"{tag.name} ({quantity(tags[worst], tag.unit)})"
