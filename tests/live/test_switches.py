import pytest

from granusense.live.switches import Switches
from granusense.model.buffer import Buffer
from granusense.model.prediction import stale


@pytest.mark.parametrize(
    ("before", "after", "due"),
    [
        (["A"], ["A"], False),
        (["A"], [""], True),
        (["A"], ["B"], True),
        ([""], [""], True),
        (["A"], [stale("lost"), "A"], False),
        (["A"], [stale("lost"), "B"], True),
        ([], ["A", "A"], False),
        ([], ["A", "B"], True),
    ],
)
def test_a_switch_is_due_once_its_batch_is_seen_to_be_over(models, before, after, due):
    buffer, model = Buffer([]), models["lod-process"]
    switches, taken = Switches(buffer.batches), []
    for batch in before:
        buffer.record_batch(0, batch)
    switches.add(model, None)
    for time, batch in enumerate(after, 1):
        buffer.record_batch(time, batch)
        taken += switches.take_due()
    assert taken == [model] * due
    assert (model.name in switches) is not due
