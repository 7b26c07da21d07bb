"""Which columns of a block are worth keeping."""

from granusense.chemometrics.selection.methods import Method, select
from granusense.chemometrics.selection.problem import Selection
from granusense.chemometrics.selection.projection import vip

__all__ = ["Method", "Selection", "select", "vip"]
