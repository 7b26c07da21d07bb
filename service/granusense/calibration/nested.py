"""The error to expect on a new batch: every choice is made again without the batches that judge it."""

from dataclasses import dataclass

import numpy as np

from granusense.calibration.dataset import Dataset
from granusense.calibration.folds import merged, unseen_folds
from granusense.calibration.recipe import Recipe
from granusense.calibration.search import Choice, is_open, search
from granusense.chemometrics.arrays import Array, Index
from granusense.errors import UserError

# Each outer fold repeats the whole search.
MOST_OUTER_FOLDS = 5


@dataclass(frozen=True)
class Estimates:
    rows: Index  # of the data set, ascending
    values: Array  # (rows, M)


def choose_and_validate(
    recipe: Recipe, data: Dataset, description: str = "Searching"
) -> tuple[Choice, Estimates]:
    folds, everything = unseen_folds(data), np.arange(len(data))
    if not is_open(recipe):
        (choice,) = search(recipe, [data], description)
        rows, verdicts = choice.setting.hold_out(data, folds)
        return choice, Estimates(rows, verdicts.estimates)

    outer = merged(folds, MOST_OUTER_FOLDS)
    training = [data[np.setdiff1d(everything, fold)] for fold in outer]
    if min(map(len, training)) < 4:
        raise UserError(
            "holding out the largest batch leaves too few rows to choose settings on; add batches"
        )
    choice, *inner_choices = search(recipe, [data, *training], description)
    settings = [inner.setting for inner in inner_choices]
    rows = min((setting.affordable(len(data)) for setting in (choice.setting, *settings)), key=len)
    values = np.empty(data.Y.shape)
    for setting, known, fold in zip(settings, training, outer, strict=True):
        if len(asked := np.intersect1d(fold, rows)):
            _, verdicts = setting.fit(known).score(data[asked].with_tags(setting.tags).samples)
            values[asked] = verdicts.estimates
    return choice, Estimates(rows, values[rows])
