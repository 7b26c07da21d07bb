"""Runs the alarms of the whole service."""
