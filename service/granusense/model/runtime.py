"""How much of a batch's time counts as its runtime. A pause does not: nothing happens to the granules."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, takewhile
from math import inf
from statistics import median
from typing import NamedTuple

from granusense.model.inputs import Step

# So many seconds of a batch may go unexplained. Whether they count moves a prediction very little.
NEGLIGIBLE = 240.0
# A phase with a limit counts for this multiple of its longest time in the calibration batches.
LEEWAY = 1.25
# A phase is brief if it usually takes less than this share of the time of the main one.
BRIEF = 0.25
# One batch that stood still must not set a limit: at most this multiple of the median does.
UNUSUAL = 3.0
# The states of ISA-88 and PackML. "Hold" alone is also the name of many a regular step.
_PAUSE = re.compile(r"paus|suspend|interrupt|\bheld\b|\bon.?hold\b")


class Stretch(NamedTuple):
    phase: str | None  # case-folded; None where it could not be read
    seconds: float


class UnknownRuntimeError(Exception):
    """Its text says why."""


def is_pause(phase: str) -> bool:
    return _PAUSE.search(phase) is not None


def sequence(stretches: Iterable[Stretch]) -> list[str]:
    """The phases in the order in which they ran, without pauses."""
    named = (phase for phase, _ in stretches if phase is not None and not is_pause(phase))
    return [phase for phase, _ in groupby(named)]


def learn_steps(batches: Sequence[Sequence[Stretch]], covered: Collection[str]) -> tuple[Step, ...] | None:
    """The phases that belong to the process. One that few batches pass through is taken for a pause."""
    totals, orders = [_totals(batch) for batch in batches], [sequence(batch) for batch in batches]
    regular = [
        phase
        for phase in dict.fromkeys(p for order in sorted(orders, key=len, reverse=True) for p in order)
        if phase in covered
        or 2 * sum(phase in order for order in orders) > len(orders)
        or any(order[-1:] == [phase] for order in orders)
    ]
    times = {phase: [total[phase] for total in totals if phase in total] for phase in regular}
    main = max(map(median, times.values()), default=0.0)
    orders = [_only(order, regular) for order in orders]

    def step(phase: str) -> Step:
        usual = median(times[phase])
        # In the main phases that the model covers, a time that is too long is for the gates to judge.
        free = (phase in covered or not covered) and usual >= BRIEF * main
        limit = None if free else LEEWAY * min(max(times[phase]), UNUSUAL * usual)
        return Step(phase, limit, recurs=any(order.count(phase) > 1 for order in orders))

    return tuple(map(step, regular)) or None


def counted_seconds(
    stretches: Sequence[Stretch],
    steps: Sequence[Step] | None,
    covered: Collection[str],
    previous: Sequence[Stretch],
) -> float:
    """`previous` is the batch before this one, as far as it was seen."""
    if (unread := sum(seconds for phase, seconds in stretches if phase is None)) > NEGLIGIBLE:
        raise UnknownRuntimeError(f"the phase was not seen for {_minutes(unread)}, which may hide a pause")
    order, before = sequence(stretches), sequence(previous)
    if order and before[-1:] == order[:1]:
        skipped = before[: before.index(order[0])]
        # Of a batch that was joined late, the first phases were never seen. The calibration knows them.
        began_anew = steps and steps[0].phase in order[1:]
        if skipped and set(skipped).isdisjoint(order) and not began_anew:
            raise UnknownRuntimeError(f'the batch id changed in the middle of the phase "{order[0]}"')
    totals = _totals(stretches)
    if not any(phase is not None for phase, _ in stretches):
        return unread
    if steps is not None:
        return _by_steps(order, totals, steps)
    if covered:
        _refuse_unexplained(order, totals, covered, before, _totals(previous))
    return sum(totals.values())


def _by_steps(order: list[str], totals: dict[str, float], steps: Sequence[Step]) -> float:
    names = [step.phase for step in steps]
    regular = _only(order, names)
    for step in steps:
        if not step.recurs and regular.count(step.phase) > 1:
            raise _came_again(step.phase)
    # Another phase is a pause, unless it may be one of the calibration's under another name.
    others = [phase for phase in totals if phase not in names and totals[phase] > NEGLIGIBLE]
    due = names[: names.index(regular[-1])] if regular else names
    if others and (missing := [phase for phase in due if phase not in regular]):
        raise UnknownRuntimeError(
            f'the batch had the phase "{others[0]}" where the calibration batches had "{missing[0]}"'
        )
    return sum(min(totals.get(step.phase, 0.0), inf if step.limit is None else step.limit) for step in steps)


def _refuse_unexplained(
    order: list[str],
    totals: dict[str, float],
    covered: Collection[str],
    before: list[str],
    totals_before: dict[str, float],
) -> None:
    """For a model that knows only the phases it covers. The batch before shows which others are usual."""
    lead_in = list(takewhile(lambda phase: phase not in covered, order))
    usual_lead_in = list(takewhile(lambda phase: phase not in covered, before))
    if lead_in and lead_in[0] in order[len(lead_in) :] and before.count(lead_in[0]) < 2:
        raise _came_again(lead_in[0])
    is_witness = 0 < len(usual_lead_in) < len(before)
    interruptions = {b for a, b, c in zip(lead_in, lead_in[1:], lead_in[2:], strict=False) if a == c}
    for phase, seconds in totals.items():
        if phase in covered or seconds <= NEGLIGIBLE + LEEWAY * totals_before.get(phase, 0.0):
            continue
        leads_in = phase in lead_in and phase not in order[len(lead_in) :] and phase not in interruptions
        if not leads_in or (is_witness and phase not in before and phase != lead_in[0]):
            raise UnknownRuntimeError(
                f'the model does not say whether the {_minutes(seconds)} in the phase "{phase}" count; '
                "calibrate it on whole batches with their phases"
            )


def _totals(stretches: Sequence[Stretch]) -> dict[str, float]:
    """The seconds in each phase but the pauses. Unread time goes to the phase before it."""
    totals: dict[str, float] = defaultdict(float)
    last = next((phase for phase, _ in stretches if phase is not None), None)
    for phase, seconds in stretches:
        last = last if phase is None else phase
        if last is not None and not is_pause(last):
            totals[last] += seconds
    return totals


def _only(order: list[str], phases: Collection[str]) -> list[str]:
    return [phase for phase, _ in groupby(phase for phase in order if phase in phases)]


def _came_again(phase: str) -> UnknownRuntimeError:
    return UnknownRuntimeError(f'the phase "{phase}" came again, so the batch may have started over')


def _minutes(seconds: float) -> str:
    return f"{seconds / 60:.0f} min"
