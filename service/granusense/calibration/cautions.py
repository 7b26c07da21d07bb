"""What a reader must know before trusting a calibration's figures."""

from collections.abc import Iterator

from granusense.calibration.calibrate import Calibration
from granusense.calibration.loading import Data


def shared_batches(data: Data) -> list[str]:
    """Test rows from these are not independent: the model has seen their neighbours."""
    if data.test.batches is None or data.calibration.batches is None:
        return []
    return sorted(set(data.test.batches.tolist()) & set(data.calibration.batches.tolist()))


def cautions(calibration: Calibration) -> Iterator[str]:
    data, rows = calibration.data, calibration.rows
    if len(strays := calibration.gating.strays):
        yield (
            f"Grossly unlike the other rows: {data.where(rows.rows[strays].tolist())}. Such rows are kept "
            "out of the gates' limits, but not out of the fit; check for a faulty reading."
        )
    if shared := shared_batches(data):
        yield (
            f"{len(shared)} batches, such as {shared[0]}, have both calibration and test rows. "
            "RMSEP therefore flatters the model, and any criteria are judged on unseen batches."
        )
    if rows.batches is None and (
        column := next((name for name in ("batch", "lot") if name in data.table), None)
    ):
        yield f'The table has a {column} column, but the figures ignore it; set data.batch = "{column}".'
