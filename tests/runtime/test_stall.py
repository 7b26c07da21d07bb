from granusense.runtime import runner
from tests.support.plc import Plc
from tests.support.service import PLANT, configuration, serving
from tests.support.stall import stoppable_lines


async def test_a_stuck_line_withholds_its_values_until_it_moves_again(model_files, tmp_path, monkeypatch):
    moving = stoppable_lines(monkeypatch)
    async with Plc(PLANT) as plc, serving(tmp_path, configuration(model_files, plc)) as api:
        await api.shows(status="valid")
        moving.clear()
        await api.shows(status="no_data", value=None, reason=runner.FALLEN_BEHIND)
        moving.set()
        await api.shows(status="valid")
