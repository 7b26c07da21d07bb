"""Model versions: their files, and the audited steps of their lives."""

from typing import Any

from sqlalchemy import Connection, Row, func, select

from granusense.errors import UserError
from granusense.model import gsm
from granusense.store import audit
from granusense.store.ledger import FOLDER, Action, Ledger, Step
from granusense.store.schema.history import batches
from granusense.store.schema.versions import model_files, model_steps


def model_file(connection: Connection, model_id: str) -> bytes | None:
    query = select(model_files.c.content).where(model_files.c.id == model_id)
    content: bytes | None = connection.scalar(query)
    return content


def read_ledger(connection: Connection, name: str) -> Ledger:
    columns = (model_steps.c[field] for field in Step._fields)
    rows = connection.execute(select(*columns).where(model_steps.c.name == name).order_by(model_steps.c.id))
    return Ledger(Step(*row)._replace(action=Action(row.action)) for row in rows)


def names(connection: Connection) -> list[str]:
    return sorted(connection.scalars(select(model_steps.c.name).distinct()))


def step_counts(connection: Connection) -> dict[str, int]:
    query = select(model_steps.c.name, func.count()).group_by(model_steps.c.name)
    return {name: count for name, count in connection.execute(query).all()}  # noqa: C416


def open_batch(connection: Connection, line: str) -> Row[Any] | None:
    query = select(batches).where(batches.c.line == line).order_by(batches.c.id.desc()).limit(1)
    latest = connection.execute(query).first()
    return latest if latest and latest.end is None else None


def submitters(connection: Connection, model_id: str) -> set[str]:
    """Under any name, so that renaming a file does not make its author a second person."""
    submitted = (model_steps.c.model_id == model_id) & (model_steps.c.action == Action.SUBMITTED.value)
    return set(connection.scalars(select(model_steps.c.who).where(submitted)))


def record(connection: Connection, step: Step, content: bytes | None = None) -> None:
    """Keeps the step and audits it, unless it changes nothing, as when a restart loads the same file."""
    audit.take_turn(connection)  # several instances may see the same file
    if content:
        _keep_file(connection, step.model_id, content)
    ledger = read_ledger(connection, step.name)
    old, new = {
        Action.SUBMITTED: (ledger.shadow, step.model_id),
        Action.DECLARED_DIFFERENT: (ledger.last_live, step.model_id),
        Action.DISCARDED: (ledger.shadow, None),
        Action.SIGNED: (None, step.model_id),
        Action.WITHDRAWN: (ledger.live, None),
    }.get(step.action, (ledger.live, step.model_id))
    if old == new and (step.action is not Action.SUBMITTED or step.who == FOLDER):  # each submitter counts
        return
    connection.execute(model_steps.insert(), step._asdict() | {"action": step.action.value})
    reason = step.reason
    if step.at_batch_end:
        reason = f"{reason} (at the end of the batch)" if reason else "at the end of the batch"
    action = f"model.{step.action}"
    audit.append(connection, step.who, action, step.name, old=old, new=new, reason=reason, time=step.time)


def _keep_file(connection: Connection, model_id: str, content: bytes) -> None:
    checksum = gsm.checksum(content)
    kept = connection.scalar(select(model_files.c.checksum).where(model_files.c.id == model_id))
    if kept is None:
        connection.execute(model_files.insert(), {"id": model_id, "checksum": checksum, "content": content})
    elif kept != checksum:
        raise UserError(f"a different file already has the id {model_id}; calibrate it again")
