"""Makes the database itself refuse to change the audit trail."""

_REFUSAL = "'the audit trail is append-only'"


def statements(dialect: str) -> list[str]:
    """For `exec_driver_sql`, one by one. Running them again does no harm."""
    if dialect == "sqlite":
        refuse = f"BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
        return [
            f"CREATE TRIGGER IF NOT EXISTS audit_no_update BEFORE UPDATE ON audit {refuse}",
            f"CREATE TRIGGER IF NOT EXISTS audit_no_delete BEFORE DELETE ON audit {refuse}",
            # INSERT OR REPLACE deletes a row without firing the trigger above.
            "CREATE TRIGGER IF NOT EXISTS audit_no_replace BEFORE INSERT ON audit "
            f"WHEN EXISTS (SELECT 1 FROM audit WHERE id = NEW.id) {refuse}",
        ]
    return [
        "CREATE OR REPLACE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN RAISE EXCEPTION {_REFUSAL} USING ERRCODE = 'integrity_constraint_violation'; END $$",
        "CREATE OR REPLACE TRIGGER audit_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit "
        "FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse()",
    ]
