"""What can be wrong, how urgent it is, and what to check."""

from enum import StrEnum

from granusense.live import advice
from granusense.model.prediction import Cause


class Priority(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    @property
    def rank(self) -> int:
        """The worst is 0."""
        return list(Priority).index(self)


class Kind(StrEnum):
    LIMIT = "limit"
    DEVIATION = "deviation"
    INVALID = "invalid"
    FALLBACK = "fallback"
    DISAGREEMENT = "disagreement"
    LINK_LOST = "link_lost"
    WRITE_BACK = "write_back"
    DRIFT = "drift"
    CLOCK_SKEW = "clock_skew"
    CERTIFICATE = "certificate"
    STORE = "store"
    MODEL_REFUSED = "model_refused"

    @property
    def priority(self) -> Priority:
        if self in (Kind.LIMIT, Kind.LINK_LOST, Kind.WRITE_BACK):
            return Priority.HIGH
        if self in (Kind.DEVIATION, Kind.INVALID, Kind.DISAGREEMENT, Kind.DRIFT, Kind.STORE):
            return Priority.MEDIUM
        return Priority.LOW

    @property
    def from_predictions(self) -> bool:
        return self in (Kind.LIMIT, Kind.INVALID, Kind.FALLBACK, Kind.DISAGREEMENT)


# For `invalid` and `fallback`, the advice depends on the cause.
ADVICE = {
    Kind.LIMIT: "Check the spray rate and the inlet air against the recipe. Take a sample to confirm.",
    Kind.DEVIATION: advice.ADVICE[Cause.BATCH_DEPARTS],
    Kind.DISAGREEMENT: advice.ADVICE[Cause.MODELS_DISAGREE],
    Kind.LINK_LOST: advice.ADVICE[Cause.LINK_LOST],
    Kind.WRITE_BACK: "The PLC may hold an old value. Check that its nodes exist and may be written.",
    Kind.DRIFT: "Go by samples. Clean the probe, and have an engineer review the lab control chart.",
    Kind.CLOCK_SKEW: "Times are corrected for it. Check the time synchronisation of both machines.",
    Kind.CERTIFICATE: "Renew the certificate and have its peers trust it, or remove it if it is not in use.",
    Kind.STORE: "Predictions go on, and records wait in memory. Check the database and its disk space.",
    Kind.MODEL_REFUSED: "Have an engineer correct or remove the file. A version that was live keeps running.",
}
