"""What lies behind a line's state, worked out from its latest snapshots."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from granusense.errors import UserError
from granusense.live.events import Output
from granusense.live.snapshot import Snapshot
from granusense.model.inputs import Samples
from granusense.model.model import Model
from granusense.model.prediction import Cause, Problem, format_time
from granusense.model.spectrum import Spectrum


class LatestSnapshots:
    """One of each kind, since a quick model's snapshots would crowd out a slow one's."""

    def __init__(self) -> None:
        self._by_kind: dict[object, Snapshot] = {}

    def keep(self, snapshot: Snapshot) -> None:
        derived = frozenset(name for name in snapshot.tags if name.startswith("@"))
        self._by_kind[snapshot.spectrum is None, snapshot.averaged, derived] = snapshot

    def newest_first(self) -> list[Snapshot]:
        return sorted(self._by_kind.values(), key=lambda snapshot: snapshot.time, reverse=True)


def contributions(
    output: Output, models: dict[str, Model], snapshots: Sequence[Snapshot]
) -> dict[str, list[dict[str, Any]]]:
    """For each model that a gate is stopping."""
    passed_over = output.candidates[: output.position or None]
    gated = {p.model: p.problem for p in passed_over if p.cause is Cause.UNLIKE_CALIBRATION}
    return {
        name: [{"input": part, "share": share} for part, share in shares.items()]
        for name, model in models.items()
        if name in gated and (shares := _shares(model, gated[name], snapshots))
    }


def _shares(model: Model, problem: Problem | None, snapshots: Sequence[Snapshot]) -> dict[str, float]:
    """Only inputs that give the published problem again can be the ones behind it."""
    for snapshot in snapshots:
        sample = snapshot.sample(model.inputs)
        if isinstance(sample, Samples) and (blame := model.blame(sample)) and blame.problem() == problem:
            return blame.shares()
    return {}


def spectrum_over_envelope(
    model: Model, snapshots: Sequence[Snapshot], now: datetime, max_age: float
) -> dict[str, Any]:
    """As the calibration instrument would have seen it, since the envelope is that instrument's."""
    calibrated = model.calibrated_inputs.spectrum
    assert calibrated
    latest = next((snapshot for snapshot in snapshots if snapshot.spectrum), None)
    fresh = latest.spectrum if latest and (now - latest.time).total_seconds() <= max_age else None
    return {
        "unit": calibrated.axis.unit,
        "axis": calibrated.axis.points.tolist(),
        "values": fresh and _on_calibrated_axis(model, fresh),
        "lower": model.envelope.lower.tolist() if model.envelope else [],
        "upper": model.envelope.upper.tolist() if model.envelope else [],
        "time": latest and format_time(latest.time),
    }


def _on_calibrated_axis(model: Model, spectrum: Spectrum) -> list[float] | None:
    assert model.inputs.spectrum
    try:
        values = model.inputs.spectrum.align(spectrum)
    except UserError:
        return None
    if model.transfer and model.transfer.pds:
        values = model.transfer.pds(values[None])[0]
    points: list[float] = values.tolist()
    return points
