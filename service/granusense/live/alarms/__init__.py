"""Alarms, without I/O and without a clock."""
