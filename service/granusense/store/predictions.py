"""Published outputs as rows, and back."""

from datetime import UTC, datetime
from typing import Any

import orjson
from sqlalchemy import Row

from granusense.live.events import LineState, Output
from granusense.model.prediction import Cause, Prediction, Status


def prediction_row(state: LineState, name: str, at: float) -> dict[str, Any]:
    output = state.outputs[name]
    prediction = output.prediction
    return prediction._asdict() | {
        "line": state.line,
        "output": name,
        "at": at,
        "time": prediction.time.timestamp() if prediction.time else at,
        "batch": state.batch,
        "phase": state.phase,
        "status": prediction.status.value,
        "cause": prediction.cause and prediction.cause.value,
        "value": prediction.value,
        "position": output.position,
        "skipped": orjson.dumps(output.skipped).decode() if output.skipped else None,
        "snapshot": output.snapshot,
    }


def stored_output(row: Row[Any]) -> Output:
    fields = {name: getattr(row, name) for name in Prediction._fields}
    fields |= {"status": Status(row.status), "time": datetime.fromtimestamp(row.time, UTC)}
    fields["cause"] = row.cause and Cause(row.cause)
    return Output(Prediction(**fields), row.position, orjson.loads(row.skipped or "{}"), row.snapshot)
