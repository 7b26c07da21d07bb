"""Setting a model's gates and intervals from batches that it never saw."""

from typing import Literal

import numpy as np

from granusense.calibration.dataset import Dataset
from granusense.calibration.folds import Folds, fold_of_each_row, merged, unseen_folds
from granusense.calibration.recipe import Recipe, TargetSection
from granusense.calibration.setting import Setting
from granusense.chemometrics.arrays import Array
from granusense.chemometrics.limits import error_quantile, q_limit, t2_limit
from granusense.chemometrics.pca import fit_pca
from granusense.chemometrics.scaling import Scaling
from granusense.errors import UserError
from granusense.model.gates import Gates, InputCheck, Target, interval_widening

COVERAGE = 0.95
# An input check keeps the components that explain this much, and at most half as many as it has inputs.
EXPLAINED = {"tags": 0.95, "spectra": 0.999}
MOST_CHECK_COMPONENTS = 20
MOST_CHECK_FOLDS = 25


def gates_and_targets(recipe: Recipe, setting: Setting, data: Dataset) -> tuple[Gates, tuple[Target, ...]]:
    folds, confidence = unseen_folds(data), recipe.model.confidence
    held_out = setting.hold_out(data, folds)
    assert held_out.t2 is not None
    assert held_out.q is not None
    X, scaling = setting.treatment.columns(data)
    variance = X.var(axis=0, ddof=1)
    treated = setting.treatment.features.treat(data.samples)
    checks = []
    if data.inputs.tags:
        checks.append(_input_check("tags", treated.tags, Scaling(True), folds, confidence))
    if data.inputs.spectrum:
        scale = Scaling(setting.treatment.scale_spectrum)
        checks.append(_input_check("spectra", treated.spectra, scale, folds, confidence))
    gates = Gates(
        t2_limit(setting.components, len(data), confidence),
        q_limit(held_out.q[:, 0, -1], float((variance / scaling.divisors(variance) ** 2).sum()), confidence),
        tuple(checks),
        len(data),
    )

    errors = held_out.estimates[:, 0, -1] - data.Y[held_out.rows]
    # A valid sample is never further out than the limit, so a wilder row must not shrink its own error.
    widening = interval_widening(np.minimum(held_out.t2[:, 0, -1], gates.t2_limit), len(data))
    half_widths = error_quantile(errors / widening[:, None], fold_of_each_row(folds)[held_out.rows], COVERAGE)
    limits = [gates.t2_limit, gates.q_limit, *(check.limit for check in checks)]
    if not (np.isfinite([*limits, *half_widths]).all() and min(limits) > 0):
        raise UserError(f"{recipe.data.file}: the data gives no finite gate limits; add varied batches")
    return gates, tuple(map(_target, recipe.targets, recipe.targets.values(), data.Y.T, half_widths))


def _input_check(
    block: Literal["tags", "spectra"], X: Array, scaling: Scaling, folds: Folds, confidence: float
) -> InputCheck:
    variances = fit_pca(X, 0, scaling).variances
    enough = int(np.searchsorted(np.cumsum(variances), EXPLAINED[block] * variances.sum())) + 1
    components = min(enough, X.shape[1] // 2, len(X) // 5, MOST_CHECK_COMPONENTS)
    held_out_q = np.concatenate(
        [
            fit_pca(np.delete(X, fold, axis=0), components, scaling).q(X[fold])
            for fold in merged(folds, MOST_CHECK_FOLDS)
        ]
    )
    limit = q_limit(held_out_q, float(variances.sum()), confidence)
    return InputCheck(block, fit_pca(X, components, scaling), limit)


def _target(name: str, section: TargetSection, values: Array, error: float) -> Target:
    low, high = float(values.min()), float(values.max())
    # Moisture, sizes and contents cannot be negative; a quantity that can has usually shown it.
    least = 0.0 if section.min is None and low >= 0 else section.min
    target = Target(name, section.unit, low, high, float(error), least, section.max)
    if target.possible(low) != low or target.possible(high) != high:
        raise UserError(f"targets.{name}: the data runs from {low:g} to {high:g}, past its min or max")
    return target
