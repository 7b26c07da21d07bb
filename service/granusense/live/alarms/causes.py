"""Traces a withheld prediction to its cause, so that the outputs which share one share an alarm."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from granusense.live.stuck import STANDSTILL
from granusense.model.prediction import Prediction, Status


class Cause(NamedTuple):
    name: tuple[str, ...]
    advice: str


_SPECTRUM = Cause(("spectrum",), "Check that the probe's window is clean and the spectrometer is measuring.")
# Which tag a gate blames varies by model and by reading, so these are all one cause.
PROCESS = Cause(("process",), "Check the named reading, and whether the batch runs as its recipe says.")
_FROZEN = Cause(("frozen",), "Check that the PLC is running, and that its gateway passes on new values.")
_CONTEXT = Cause(("inputs",), "Check that the PLC gives the batch, the phase and every tag.")


def cause_of(prediction: Prediction, tags: Iterable[str]) -> Cause:
    reason = prediction.reason or ""
    if prediction.status is Status.NO_MODEL:
        return Cause(("model", prediction.model or ""), "Have an engineer put the model into service.")
    if prediction.status is Status.OUT_OF_MODEL:
        return _SPECTRUM if reason.startswith("the spectrum") else PROCESS
    named = [tag for tag in tags if re.search(rf"(?<!\w){re.escape(tag)}(?!\w)", reason)]
    if reason.startswith(STANDSTILL):
        return _FROZEN
    if tag := max(named, key=len, default=None):
        return Cause(("tag", tag), f"Check the sensor for {tag}, its wiring and its value in the PLC.")
    return _SPECTRUM if "spectr" in reason else _CONTEXT
