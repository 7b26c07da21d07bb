"""The shapes of requests and, for the OpenAPI page, of answers."""

from datetime import datetime
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from granusense.errors import UserError
from granusense.files.settings import Section
from granusense.model.prediction import Status
from granusense.model.spectrum import MAX_POINTS, Axis, AxisUnit, SignalType


class AxisBody(Section):
    """Evenly spaced from `start` to `stop`, or every point in `values`."""

    unit: AxisUnit
    start: float | None = None
    stop: float | None = None
    values: list[float] | None = Field(None, max_length=MAX_POINTS)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = (self.start is not None, self.stop is not None, self.values is not None)
        if given not in ((True, True, False), (False, False, True)):
            raise ValueError("give start and stop, or values")
        return self

    def axis(self, points: int) -> Axis:
        try:
            if self.start is None or self.stop is None:
                return Axis(np.array(self.values, dtype=float), self.unit)
            return Axis(np.linspace(self.start, self.stop, max(points, 2)), self.unit)
        except UserError as error:
            raise UserError(f"axis: {error}") from error


class PredictBody(Section):
    model_config = ConfigDict(allow_inf_nan=True)  # they get a status, as they do live

    tags: dict[str, float | None] = {}
    spectrum: list[float | None] | None = Field(None, max_length=MAX_POINTS)
    axis: AxisBody | None = None
    signal: SignalType | None = Field(None, description="If not that of the calibration data.")
    phase: str | None = Field(None, max_length=200, description="If given, the model must cover it.")


class EstimateAnswer(BaseModel):
    time: datetime | None = Field(description="When the inputs were measured.")
    status: Status
    reason: str | None
    unit: str | None
    estimate: float | None = Field(description="The model's number, for diagnosis only.")
    lower: float | None
    upper: float | None
    t2: float | None
    t2_limit: float | None
    q: float | None
    q_limit: float | None
    input_check: float | None = Field(description="The worst input check, as a share of its limit.")
    model: str | None
    model_id: str | None


class PredictionAnswer(EstimateAnswer):
    value: float | None = Field(description="Null unless the status is valid.")


class PredictAnswer(BaseModel):
    outputs: dict[str, PredictionAnswer]


class OutputAnswer(PredictionAnswer):
    fallback: bool = Field(description="The value comes from a model other than the first.")
    skipped: dict[str, str] = Field(description="Why other models were passed over.")
    reached: bool = Field(False, description="Only on an end point: it is valid, and its target is reached.")


class ShadowAnswer(BaseModel):
    published: Literal[False]
    model_id: str
    batch: str | None
    outputs: dict[str, EstimateAnswer]


class LineAnswer(BaseModel):
    line: str
    batch: str | None
    phase: str | None
    outputs: dict[str, OutputAnswer]
    shadows: dict[str, ShadowAnswer] = Field(description="Versions on trial, by name. Never act on them.")
