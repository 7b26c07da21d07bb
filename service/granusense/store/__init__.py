"""The record: history, lab results, model versions, users and the audit trail, in SQLite or PostgreSQL."""
