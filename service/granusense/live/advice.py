"""What an operator should check when a value is withheld, or comes from a fallback."""

from granusense.live.alarms.kinds import ADVICE, Kind
from granusense.live.batch.follower import UNJUDGED
from granusense.live.choice import DISAGREE
from granusense.live.events import Output
from granusense.live.window import CAKED
from granusense.model.explain import FAR, MISFIT
from granusense.model.prediction import Status

_PROBE = "Check the probe window for fouling, then its purge air and the lamp. Take a lab sample."
_SENSOR = (
    "Compare the named sensor with its local gauge, and the settings with the recipe. Take a lab sample."
)
_ANALYSER = "Check that the spectrometer is scanning, and shows no fault of its own."
_SIGNAL = "Check the named signal at the PLC, then its sensor and wiring."
_LINK = "Check the network, and that the PLC's OPC UA server is running. The service reconnects by itself."
_UNKNOWN_GROUND = (
    "The model does not know this state of the process. Go by lab samples, and tell an engineer."
)
_WAIT = "Wait for the next measurements. If this lasts, check that the instruments are sending."
_MODEL = "Ask an engineer to put a model into service. Go by lab samples until then."

# By words in the reason; the first that match decide.
_BY_CAUSE = (
    ((UNJUDGED,), "Go by the batch record and lab samples. The next batch is judged again."),
    ((DISAGREE,), ADVICE[Kind.DISAGREEMENT]),
    (("the estimate of", "settings disagree"), _UNKNOWN_GROUND),
    (("the spectrum (most at", CAKED.reason), _PROBE),
    ((MISFIT, FAR), _SENSOR),
    ((" yet", "values in this batch"), _WAIT),
    (("start of batch",), "The batch began unseen, so go by lab samples until the next one."),
    (("spectrum", "analyser"), _ANALYSER),
    (("has not been updated", "not changed", " quality", "valid range"), _SIGNAL),
    ((".gsm",), _MODEL),
)
_BY_STATUS = {
    Status.OUT_OF_MODEL: _UNKNOWN_GROUND,
    Status.BAD_INPUT: _SIGNAL,
    Status.STALE: _LINK,
    Status.NO_DATA: _WAIT,
}


def advice(output: Output) -> str | None:
    status, reason = output.prediction.status, output.prediction.reason
    if status is Status.OUT_OF_PHASE:
        return None
    if status is Status.NO_MODEL:
        return _MODEL
    if output.batch and status is Status.OUT_OF_MODEL:
        return ADVICE[Kind.DEVIATION]
    cause = reason or next(iter(output.skipped.values()), "")
    matching = (text for words, text in _BY_CAUSE if any(word in cause for word in words))
    return next(matching, _BY_STATUS.get(status))
