"""Setting a model's gates from batches that it never saw."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from granusense.calibration.dataset import Dataset
from granusense.calibration.folds import Folds, merged, unseen_folds
from granusense.calibration.setting import Setting
from granusense.chemometrics.arrays import Array, Index, Mask
from granusense.chemometrics.limits import q_limit, t2_limit
from granusense.chemometrics.pca import fit_pca
from granusense.chemometrics.scaling import Scaling
from granusense.errors import UserError
from granusense.model.ensemble import Verdicts
from granusense.model.gates import Gates, InputCheck

# An input check keeps the components that explain this much, and at most half as many as it has inputs.
EXPLAINED = {"tags": 0.95, "spectra": 0.999}
MOST_CHECK_COMPONENTS = 20
MOST_CHECK_FOLDS = 25


@dataclass(frozen=True)
class Gating:
    gates: Gates
    rows: Index  # that were held out, with their results and whether the gates would have passed them
    held_out: Verdicts
    passed: Mask


def set_gates(setting: Setting, data: Dataset, confidence: float) -> Gating:
    folds, treatment = unseen_folds(data), setting.treatment
    rows, held = setting.hold_out(data, folds)
    X, scaling = treatment.columns(data)
    variance = X.var(axis=0, ddof=1)
    treated = treatment.features.treat(data.samples)
    checks = []
    if data.inputs.tags:
        checks.append(_input_check("tags", treated.tags, Scaling(True), folds, confidence))
    if data.inputs.spectrum:
        checks.append(
            _input_check("spectra", treated.spectra, Scaling(treatment.scale_spectrum), folds, confidence)
        )
    gates = Gates(
        t2_limit(setting.cell.components, len(data), confidence),
        q_limit(held.q, float((variance / scaling.divisors(variance) ** 2).sum()), confidence),
        tuple(check for check, _ in checks),
        len(data),
        tuple(
            q_limit(own**2, y.var(), confidence) ** 0.5
            for own, y in zip(held.spread.T, data.Y.T, strict=True)
        ),
    )
    limits = [gates.t2_limit, gates.q_limit, *gates.spread_limits, *(check.limit for check in gates.checks)]
    if not (np.isfinite(limits).all() and min(limits) > 0):
        raise UserError("the data gives no finite gate limits; add varied batches")
    passed = (held.t2 <= gates.t2_limit) & (held.q <= gates.q_limit)
    passed &= (held.spread <= gates.spread_limits).all(axis=1)
    for check, held_out_q in checks:
        passed &= held_out_q[rows] <= check.limit
    return Gating(gates, rows, held, passed)


def _input_check(
    block: Literal["tags", "spectra"], X: Array, scaling: Scaling, folds: Folds, confidence: float
) -> tuple[InputCheck, Array]:
    variances = fit_pca(X, 0, scaling).variances
    enough = int(np.searchsorted(np.cumsum(variances), EXPLAINED[block] * variances.sum())) + 1
    components = min(enough, X.shape[1] // 2, len(X) // 5, MOST_CHECK_COMPONENTS)
    held_out_q = np.empty(len(X))
    for fold in merged(folds, MOST_CHECK_FOLDS):
        held_out_q[fold] = fit_pca(np.delete(X, fold, axis=0), components, scaling).q(X[fold])
    limit = q_limit(held_out_q, float(variances.sum()), confidence)
    return InputCheck(block, fit_pca(X, components, scaling), limit), held_out_q
