"""The tables. A change here needs a new file in `migrations/versions`."""

from granusense.store.schema import history
from granusense.store.schema.base import metadata

__all__ = ["history", "metadata"]
