"""History, lab results, model versions, users and the audit trail."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_REFUSAL = "'the audit trail is append-only'"


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", SERIAL, autoincrement=False, nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("old", sa.Text(), nullable=True),
        sa.Column("new", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
    )
    op.create_index("ix_audit_action", "audit", ["action"])
    op.create_table(
        "axes",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("unit", sa.Text(), nullable=False),
        sa.Column("points", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_axes"),
    )
    op.create_table(
        "batches",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("start", sa.Double(), nullable=False),
        sa.Column("start_seen", sa.Boolean(), nullable=False),
        sa.Column("end", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_batches"),
    )
    op.create_index("ix_batches_line_name", "batches", ["line", "name"])
    op.create_index("ix_batches_line_start", "batches", ["line", "start"])
    op.create_table(
        "lab_samples",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("drawn", sa.Double(), nullable=False),
        sa.Column("batch", sa.Text(), nullable=True),
        sa.Column("phase", sa.Text(), nullable=True),
        sa.Column("max_age", sa.Double(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_lab_samples"),
        sa.UniqueConstraint("line", "label", name="uq_lab_samples_line_label"),
    )
    op.create_index("ix_lab_samples_line_batch", "lab_samples", ["line", "batch"])
    op.create_index("ix_lab_samples_line_drawn", "lab_samples", ["line", "drawn"])
    op.create_table(
        "model_files",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("checksum", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_model_files"),
    )
    op.create_table(
        "phases",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("batch", sa.Text(), nullable=True),
        sa.Column("phase", sa.Text(), nullable=True),
        sa.Column("start", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_phases"),
    )
    op.create_index("ix_phases_line_start", "phases", ["line", "start"])
    op.create_table(
        "predictions",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("output", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("time", sa.Double(), nullable=True),
        sa.Column("batch", sa.Text(), nullable=True),
        sa.Column("phase", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("unit", sa.Text(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("model_id", sa.Text(), nullable=True),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("estimate", sa.Double(), nullable=True),
        sa.Column("lower", sa.Double(), nullable=True),
        sa.Column("upper", sa.Double(), nullable=True),
        sa.Column("t2", sa.Double(), nullable=True),
        sa.Column("t2_limit", sa.Double(), nullable=True),
        sa.Column("q", sa.Double(), nullable=True),
        sa.Column("q_limit", sa.Double(), nullable=True),
        sa.Column("input_check", sa.Double(), nullable=True),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("skipped", sa.Text(), nullable=True),
        sa.Column("snapshot", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_predictions"),
    )
    op.create_index(
        "ix_predictions_line_batch_output_at_id", "predictions", ["line", "batch", "output", "at", "id"]
    )
    op.create_index("ix_predictions_line_output_at_id", "predictions", ["line", "output", "at", "id"])
    op.create_table(
        "recorders",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("written", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_recorders"),
    )
    op.create_table(
        "snapshots",
        sa.Column("key", SERIAL, autoincrement=False, nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("batch", sa.Text(), nullable=True),
        sa.Column("phase", sa.Text(), nullable=True),
        sa.Column("tags", sa.Text(), nullable=False),
        sa.Column("spectrum", sa.LargeBinary(), nullable=True),
        sa.Column("axis", sa.Text(), nullable=True),
        sa.Column("signal", sa.Text(), nullable=True),
        sa.Column("averaged", sa.Integer(), nullable=True),
        sa.Column("mean", sa.LargeBinary(), nullable=True),
        sa.Column("mean_axis", sa.Text(), nullable=True),
        sa.Column("mean_signal", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("key", name="pk_snapshots"),
    )
    op.create_index("ix_snapshots_line_batch_time", "snapshots", ["line", "batch", "time"])
    op.create_index("ix_snapshots_line_time", "snapshots", ["line", "time"])
    op.create_table(
        "tokens",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("revoked", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("name", name="pk_tokens"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
    )
    op.create_table(
        "users",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.Column("disabled", sa.Boolean(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_users"),
    )
    op.create_table(
        "lab_results",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("sample", SERIAL, nullable=False),
        sa.Column("output", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("unit", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("entered", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["sample"], ["lab_samples.id"], name="fk_lab_results_sample"),
        sa.PrimaryKeyConstraint("id", name="pk_lab_results"),
    )
    op.create_index("ix_lab_results_sample_output_id", "lab_results", ["sample", "output", "id"])
    op.create_table(
        "model_steps",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("at_batch_end", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["model_files.id"], name="fk_model_steps_model_id"),
        sa.PrimaryKeyConstraint("id", name="pk_model_steps"),
    )
    op.create_index("ix_model_steps_name_id", "model_steps", ["name", "id"])
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("expires", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["name"], ["users.name"], name="fk_sessions_name"),
        sa.PrimaryKeyConstraint("digest", name="pk_sessions"),
    )
    for statement in _append_only(op.get_bind().dialect.name):
        op.get_bind().exec_driver_sql(statement)


def _append_only(dialect: str) -> list[str]:
    """Makes the database itself refuse to change the audit trail."""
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
