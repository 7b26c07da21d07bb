"""The tables. A change here needs a new file in `migrations/versions`."""

from granusense.store.schema import access, history, lab, versions
from granusense.store.schema.base import metadata

__all__ = ["access", "history", "lab", "metadata", "versions"]
