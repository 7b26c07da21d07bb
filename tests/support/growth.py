"""Made-up batches whose size is 50 µm plus 4 for each minute that they ran, so that it shows the runtime."""

from dataclasses import replace

import numpy as np
import pandas as pd

from granusense import load_model
from granusense.model.inputs import Runtime
from tests.support.commands import calibrate


def growth_rows(pause=None, every=1, minutes=2):
    random, rows, time = np.random.default_rng(0), [], pd.Timestamp("2027-01-04")
    for batch in range(12):
        spraying = ["spraying"] * random.integers(30, 45)
        paused = [pause] * minutes if pause and batch % every == 0 else []
        ran = 0
        for phase in (
            ["preheat"] * random.integers(8, 13) + spraying[:9] + paused + spraying[9:] + ["drying"] * 9
        ):
            size = 50 + 4 * ran + random.normal(0, 0.2)
            rows.append([f"G-{batch}", phase, time, random.normal(20, 1), size])
            time, ran = time + pd.Timedelta(minutes=1), ran + (phase != pause)
        time += pd.Timedelta(minutes=2)
    return pd.DataFrame(rows, columns=["batch", "phase", "time", "flow", "dv50"])


def growth_recipe(file, **changes):
    return {
        "name": "size",
        "targets": {"dv50": "µm"},
        "data": {"file": file, "batch": "batch", "phase": "phase", "time": "time", "whole_batches": True},
        "tags": {"columns": ["flow"], "derived": {"runtime": {"runtime": "min"}}},
        "model": {"method": "pls", "components": 2, "phases": ["spraying", "drying"]},
    } | changes


def growth_model(folder, rows=None, **changes):
    (growth_rows() if rows is None else rows).to_csv(folder / "growth.csv", index=False)
    return load_model(calibrate(folder, growth_recipe(folder / "growth.csv", **changes))["model"])


def as_released(model):
    """Without what earlier releases did not store."""
    tags = tuple(replace(tag, derived=Runtime()) if tag.source is None else tag for tag in model.inputs.tags)
    spectrum = model.inputs.spectrum and replace(model.inputs.spectrum, percent=None)
    return replace(model, inputs=replace(model.inputs, tags=tags, spectrum=spectrum))
