"""Where the tests find measured data."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GRANULATION = ROOT / "models" / "scale-free-lod" / "granulation.csv"


def shared_data(name):
    """A public data set that is not ours to ship; without it the test is skipped, or fails in CI."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"../shared/data/{name} is absent")
    return path
