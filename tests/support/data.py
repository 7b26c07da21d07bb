"""Where the tests find measured data."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GRANULATION = ROOT / "models" / "scale-free-lod" / "granulation.csv"


def shared_data(name):
    """A public data set that is not ours to ship; the test is skipped where it is absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path
