"""A folder of made-up plant files, and the commands that read them."""

import io
from datetime import datetime, timedelta

import pandas as pd
import pytest

from tests.support.commands import calibrate, refusal, run, write_toml

START = datetime.fromisoformat("2027-01-14 10:00")


POINTS = ",".join(str(1100 + 5 * point) for point in range(8))


def at(minute, form="%Y-%m-%d %H:%M:%S"):
    return (START + timedelta(minutes=minute)).strftime(form)


def spectrum(level):
    return ",".join(f"{0.1 + 0.001 * level * point + 0.002 * (level * point % 3):.4f}" for point in range(8))


class Plant:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, header, *parts):
        lines = [line for part in parts for line in ([part] if isinstance(part, str) else part)]
        (self.folder / name).write_text("\n".join([header, *lines, ""]), encoding="utf-8")
        return self.folder / name

    def recipe(self, draws, batch="B1", spectra=None, **tags):
        self.write(
            "lab.csv", "Batch,Drawn,lod", (f"{batch},{at(m)},{1 + m / 50 + m % 3 / 100}" for m in draws)
        )
        return {
            "name": "m",
            "targets": {"lod": "%"},
            "data": {"file": "lab.csv", "batch": "Batch", "time": "Drawn"},
            "tags": None if spectra else {"file": "h*.csv", "columns": ["TT"]} | tags,
            "spectrum": spectra and {"file": "s.csv", "unit": "nm", "max_age": 300} | spectra,
            "model": {"method": "pls", "components": 1},
            "validation": {"scheme": "loo"},
        }

    def join(self, recipe):
        result = run("join", write_toml(self.folder / "r.toml", recipe))
        assert result.code == 0, result.err
        self.said, self.printed = result.err, result.out
        return pd.read_csv(io.StringIO(result.out))

    def values(self, *draws, **keys):
        return list(self.join(self.recipe(draws, **keys))["TT"])

    def refusal(self, **keys):
        return refusal("join", write_toml(self.folder / "r.toml", self.recipe([10], **keys)))

    def model(self, **keys):
        return calibrate(self.folder, self.recipe(range(23, 90, 7), **keys))["model"]


@pytest.fixture
def plant(tmp_path):
    return Plant(tmp_path)
