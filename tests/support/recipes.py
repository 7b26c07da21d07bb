"""Recipes that many tests share, as dicts."""

import pandas as pd

from granusense.simulator.tags import TAGS
from tests.support.data import GRANULATION

FOUR_TAGS = [
    "inlet_air_temperature",
    "product_temperature",
    "exhaust_air_temperature",
    "exhaust_air_humidity",
]
ROWS = pd.read_csv(GRANULATION)
EIGHT_TAGS = list(ROWS.columns[4:12])
COMMERCIAL = ROWS[ROWS["set"] == "validation"]
AXIS = {"start": 1081, "stop": 2122, "unit": "nm"}


def granulation(**changes):
    """The scale-free paper's model."""
    return {
        "name": "lod-process",
        "targets": {"lod": "%"},
        "data": {"file": GRANULATION, "batch": "batch", "test": {"set": ["validation"]}},
        "tags": {"columns": FOUR_TAGS, "units": {"product_temperature": "°C"}},
        "model": {"method": "lwpls", "components": 4, "localization": 0.4, "phases": ["spraying"]},
        "validation": {"scheme": "loo"},
    } | changes


def nir(file, **changes):
    """LOD from simulated spectra."""
    return {
        "name": "lod-nir",
        "targets": {"lod": "%"},
        "data": {"file": file, "batch": "batch", "phase": "phase", "time": "time", "whole_batches": True},
        "spectrum": {"unit": "nm", "preprocess": ["snv"], "scale": False},
        "model": {"method": "pls", "components": 5, "phases": ["spraying", "drying"]},
    } | changes


def merged(file, **changes):
    """Sizes from simulated spectra and all 17 tags."""
    sizes = dict.fromkeys(["dv10", "dv25", "dv50", "dv75", "dv90"], "µm")
    inputs = {"tags": {"columns": list(TAGS)}, "spectrum": {"unit": "nm", "preprocess": [], "scale": True}}
    return nir(file, name="sizes", targets=sizes, **inputs) | changes


def spectrum_of(row):
    return [float(value) for name, value in row.items() if name[0].isdigit()]
