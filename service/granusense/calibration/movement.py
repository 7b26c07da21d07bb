"""Learns from successive calibration rows which tags are measured, and how long each may hold a value."""

import numpy as np

from granusense.calibration.dataset import Dataset
from granusense.chemometrics.arrays import Array, Index, Mask, runs
from granusense.model.inputs import Runtime
from granusense.model.movement import ANY_PHASE, STANDSTILL, Movement, Pace

FEWEST_STEPS = 10
LARGE = 0.9  # the quantile of a large step
# A set point mostly repeats itself, and takes at most this many values in a usual batch.
SET_POINT_VALUES = 3
# Rows that repeat all their tags more often than this show steady tags. Fewer are replicates or faults.
OFTEN_STILL = 0.2
MARGIN = 2.0


def learn_movement(data: Dataset, phases: list[str] | None, times: Array | None) -> Movement:
    """`phases` and `times` are those of every row of the recipe's table."""
    columns = [index for index, tag in enumerate(data.inputs.tags) if not isinstance(tag.derived, Runtime)]
    names = [data.inputs.tags[index].name for index in columns]
    order = data.rows if times is None else times[data.rows]
    batches = np.zeros(len(data)) if data.batches is None else np.unique(data.batches, return_inverse=True)[1]
    rows = np.lexsort((order, batches))
    values, batches = data.samples.tags[rows][:, columns], batches[rows]
    linked = batches[1:] == batches[:-1]
    if not names or linked.sum() < FEWEST_STEPS:
        return Movement()
    paces = {ANY_PHASE: _paces(names, values, linked)}
    labels = np.array([phases[row].strip().casefold() for row in data.rows[rows]] if phases else [])
    for phase in sorted(set(labels.tolist()) - {ANY_PHASE}):
        within = linked & (labels[1:] == phase) & (labels[:-1] == phase)
        paces[phase] = _paces(names, values, within) if within.sum() >= FEWEST_STEPS else {}
    still = _repeats(values).all(axis=1) & linked
    if still.sum() <= OFTEN_STILL * linked.sum():
        return Movement(STANDSTILL, paces)
    if times is None or not any(paces.values()):
        return Movement(None, paces)
    longest = max(float(order[rows[last]] - order[rows[first]]) for first, last in runs(still))
    return Movement(max(STANDSTILL, MARGIN * longest), paces)


def _paces(names: list[str], values: Array, linked: Mask) -> dict[str, Pace]:
    """`linked` says of each row but the last whether the next one follows it in the same stretch."""
    repeats, changes = _repeats(values) & linked[:, None], np.abs(np.diff(values, axis=0))
    # A flow that is shut off reads exactly zero for as long as it likes.
    judged = linked[:, None] & (values[:-1] != 0)
    stretches = runs(linked)
    measured = [tag for tag in range(len(names)) if _is_measured(repeats[:, tag], judged[:, tag], stretches)]
    if len(measured) < 2:
        return {}
    steps = np.array([np.quantile(changes[linked & ~repeats[:, tag], tag], LARGE) for tag in measured])
    scaled, paces = values[:, measured] / steps, {}
    for place, tag in enumerate(measured):
        others = np.delete(scaled, place, axis=1)
        usual = np.quantile(np.abs(np.diff(others, axis=0))[linked].max(axis=1), LARGE)
        holds = runs(repeats[:, tag] & judged[:, tag])
        furthest = max((np.ptp(others[first : last + 1], axis=0).max() for first, last in holds), default=0)
        paces[names[tag]] = Pace(float(steps[place]), float(MARGIN * max(1, usual, furthest)))
    return paces


def _is_measured(repeats: Mask, judged: Mask, stretches: Index) -> bool:
    moves = judged & ~repeats
    if moves.sum() < FEWEST_STEPS:
        return False
    values = [1 + moves[first:last].sum() for first, last in stretches]
    return bool(moves.sum() > judged.sum() / 2 or np.median(values) > SET_POINT_VALUES)


def _repeats(values: Array) -> Mask:
    """The mean of a steady tag may differ in its last digit."""
    return np.isclose(values[1:], values[:-1], rtol=1e-12, atol=0)
