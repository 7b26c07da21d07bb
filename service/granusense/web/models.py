"""Routes for the models in service."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from fastapi import APIRouter, Response

from granusense.model.model import Model
from granusense.web.problems import find, json_response
from granusense.web.schemas import PredictAnswer, PredictBody


def model_routes(models: Mapping[str, Model]) -> APIRouter:
    router = APIRouter(prefix="/api/v1/models", tags=["models"])

    @router.get("")
    async def every_model() -> Response:
        """What each model predicts, and what it needs."""
        return json_response([_describe(model) for model in models.values()])

    @router.post("/{name}/predict", response_model=PredictAnswer)
    async def predict(name: str, body: PredictBody) -> Response:
        """One gated prediction. Inputs that cannot be used give a status and a reason, not an error."""
        model = find("model", name, models)
        axis = body.axis.axis(len(body.spectrum)) if body.axis and body.spectrum else None
        spectrum: Any = body.spectrum
        work = partial(
            model.predict,
            body.tags,
            spectrum,
            axis=axis,
            signal=body.signal,
            phase=body.phase,
            time=datetime.now(UTC),
        )
        outputs = await asyncio.to_thread(work) if model.heavy else work()
        return json_response({"outputs": {target: output.as_json() for target, output in outputs.items()}})

    return router


def _describe(model: Model) -> dict[str, Any]:
    axis = model.inputs.spectrum and model.inputs.spectrum.recorded
    return {
        "name": model.name,
        "model_id": model.id,
        "simulated": model.provenance.simulated,
        "targets": model.units,
        "tags": {tag.name: tag.unit for tag in model.inputs.tags},
        "axis": axis and {"unit": axis.unit, "values": axis.points.tolist()},
        "phases": model.inputs.phases,
    }
