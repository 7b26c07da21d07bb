"""A granulator that runs batch after batch, with faults on its fan and its instruments."""

from granusense.simulator.batch import Batch
from granusense.simulator.faults import Faults
from granusense.simulator.instruments import Instruments
from granusense.simulator.scales import scale_named
from granusense.simulator.spectrometer import Array, Spectrometer

IDLE_SECONDS = 60.0


class Plant:
    def __init__(self, *, seed: int, scale: str, points: int) -> None:
        self.faults = Faults()
        self.spectrometer = Spectrometer(points)
        self._seed = seed
        self._batch = Batch(seed, 1, scale_named(scale))
        self._instruments = Instruments(self.spectrometer, self.faults, seed)
        self._seconds = -IDLE_SECONDS

    def advance(self, seconds: float) -> None:
        """Never steps over the idle spell, so that clients see each batch end however fast the plant runs."""
        if self.faults.paused:
            return
        self._batch.set_airflow(self._seconds, self.faults.airflow)
        self._seconds += seconds
        self.faults.age(seconds)
        if self._seconds >= self._batch.duration:
            self.charge(self._batch.number + 1)

    def charge(self, number: int) -> None:
        """Stand idle before the batch with this number."""
        self._batch = Batch(self._seed, number, self._batch.conditions.scale)
        self._seconds = -IDLE_SECONDS

    def hurry_preheat(self, left: float) -> None:
        """Jump ahead to so many seconds before spraying, but not to before the batch starts."""
        self._batch.set_airflow(self._seconds, self.faults.airflow)
        self._seconds = max(self._seconds, 0.0, self._batch.conditions.preheat_seconds - left)

    @property
    def phase(self) -> str:
        phase = self._batch.phase(self._seconds)
        return "paused" if self.faults.paused and phase != "idle" else phase

    @property
    def batch_id(self) -> str:
        return "" if self.phase == "idle" or self.faults.batch_id_blank else self._batch.id

    @property
    def truth(self) -> dict[str, float]:
        return self._batch.truth(self._seconds)

    def read_tags(self) -> dict[str, float | None]:
        return self._instruments.tags(self._batch, self._seconds)

    def read_spectrum(self) -> Array:
        return self._instruments.spectrum(self._batch, self._seconds)
