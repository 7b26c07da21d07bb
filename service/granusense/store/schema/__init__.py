"""The tables. A change here needs a new file in `migrations/versions`."""

from granusense.store.schema import access, alarms, history, lab, leases, units, versions
from granusense.store.schema.base import metadata

__all__ = ["access", "alarms", "history", "lab", "leases", "metadata", "units", "versions"]
