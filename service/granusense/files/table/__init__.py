"""Tables of measurements, in the forms that plants save them."""

from granusense.files.table.formats import TABLE_SUFFIXES, read_table, read_tables
from granusense.files.table.table import Table, Texts, column_key

__all__ = ["TABLE_SUFFIXES", "Table", "Texts", "column_key", "read_table", "read_tables"]
