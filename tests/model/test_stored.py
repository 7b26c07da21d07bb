"""Model files of an earlier release give the answers that it gave. `stored/README.md` describes them."""

from pathlib import Path

import pandas as pd
import pytest

from granusense import load_model
from tests.support.commands import predict

STORED = Path(__file__).with_name("stored")
IDS = {
    "tags": "fff836a14fa8",
    "simulated-merged": "ea2dea9dae12",
    "batch": "53f8c2e56bf7",
    "auto": "a1875e8d0d56",
    "balanced": "51aade2947cb",
    "derived": "a722b59ea509",
    "high-shear": "967b2cca6d81",
    "pds": "5d29a290ece5",
    "slope": "f9bf71d6fca9",
    "spray-drying": "56c31bf78ab8",
    "untimed": "f2685e0d4cdb",
    "warped": "cd603318cc3f",
}


def stored(name, ending):
    return STORED / f"format-1-{name}.{ending}"


OPTIONS = {
    "simulated-merged": ["--whole-batches"],
    "derived": ["--whole-batches"],
    "spray-drying": [
        *("--materials", stored("spray-drying", "materials.csv")),
        *("--blends", stored("spray-drying", "blends.csv")),
    ],
}


def assert_answers(name, ending, *options):
    """Columns may be added, and a reason may be reworded."""
    then = pd.read_csv(stored(name, ending)).drop(columns="reason")
    now = predict(stored(name, "gsm"), stored(name, "inputs.csv"), *OPTIONS.get(name, []), *options)
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-6, atol=1e-9)


def test_every_file_opens_under_its_id():
    ids = {path.stem.removeprefix("format-1-"): load_model(path).id for path in STORED.glob("format-1-*.gsm")}
    assert ids == IDS


@pytest.mark.parametrize("name", IDS)
def test_a_model_gives_the_same_answers(name):
    assert_answers(name, "answers.csv")


def test_pooled_lots_get_the_same_answers():
    assert_answers("spray-drying", "lots.csv", "--lots")
