import threading

from granusense.live.line import Line
from granusense.runtime import runner
from tests.support.plc import Plc
from tests.support.service import PLANT, configuration, serving


async def test_a_stuck_line_withholds_its_values_until_it_moves_again(model_files, tmp_path, monkeypatch):
    moving, evaluate = threading.Event(), Line._evaluate
    moving.set()
    monkeypatch.setattr(runner, "STALL_SECONDS", 1)
    monkeypatch.setattr(Line, "heavy", True)
    monkeypatch.setattr(Line, "_evaluate", lambda *arguments: moving.wait(30) and evaluate(*arguments))
    async with Plc(PLANT) as plc, serving(tmp_path, configuration(model_files, plc)) as api:
        await api.shows(status="valid")
        moving.clear()
        await api.shows(status="no_data", value=None, reason=runner.FALLEN_BEHIND)
        moving.set()
        await api.shows(status="valid")
