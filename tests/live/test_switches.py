import pytest

from granusense.live.switches import Switches
from granusense.model.batch_clock import BatchClock
from granusense.model.prediction import Cause, Problem


@pytest.mark.parametrize(
    ("before", "after", "due"),
    [
        (["A"], ["A"], False),
        (["A"], [""], True),
        (["A"], ["B"], True),
        ([""], [""], True),
        (["A"], [Problem(Cause.LINK_LOST, "lost"), "A"], False),
        (["A"], [Problem(Cause.LINK_LOST, "lost"), "B"], True),
        ([], ["A", "A"], False),
        ([], ["A", "B"], True),
    ],
)
def test_a_switch_is_due_once_its_batch_is_seen_to_be_over(models, before, after, due):
    clock, model = BatchClock(), models["lod-process"]
    switches, taken = Switches(clock.batches), []
    for batch in before:
        clock.read(0, batch, 0)
    clock.settle(0)
    switches.add(model, None)
    for time, batch in zip((10, 20), after, strict=False):
        clock.read(time, batch, time)
        clock.settle(time + 5)
        taken += switches.take_due()
    assert taken == [model] * due
    assert (model.name in switches) is not due
