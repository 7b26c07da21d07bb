"""One way to model a data set, and how it does on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from granusense.calibration.dataset import Dataset
from granusense.calibration.folds import Folds
from granusense.chemometrics.arrays import Array
from granusense.chemometrics.pls import fit_pls
from granusense.chemometrics.scaling import Scaling
from granusense.chemometrics.validation import HeldOut, cross_validate_lwpls, cross_validate_pls
from granusense.model.features import Features
from granusense.model.regression import GlobalRegression, LocalRegression, Regression

# Each held-out row of an LW-PLS model is a fit of its own, so large sets are sampled evenly.
MOST_LOCAL_QUERIES = 1000


@dataclass(frozen=True)
class Treatment:
    """How the inputs become columns, and how those are scaled."""

    features: Features
    scale_spectrum: bool

    def columns(self, data: Dataset) -> tuple[Array, Scaling]:
        X = self.features(data.samples)
        autoscale = np.full(X.shape[1], self.scale_spectrum)
        autoscale[: len(data.inputs.tags)] = True
        # Targets are scaled so that their units do not decide which of them is fitted best.
        return X, Scaling(autoscale, targets=True)


@dataclass(frozen=True)
class Setting:
    treatment: Treatment
    components: int
    localization: float | None  # None: plain PLS

    def fit(self, data: Dataset) -> Regression:
        X, scaling = self.treatment.columns(data)
        if self.localization is None:
            return GlobalRegression(fit_pls(X, data.Y, self.components, scaling))
        return LocalRegression(X, data.Y, scaling, self.components, self.localization)

    def hold_out(self, data: Dataset, folds: Folds) -> HeldOut:
        X, scaling = self.treatment.columns(data)
        localizations = [self.localization] if self.localization else []
        return hold_out(X, data.Y, scaling, folds, self.components, localizations, diagnostics=True)


def hold_out(
    X: Array,
    Y: Array,
    scaling: Scaling,
    folds: Folds,
    components: int,
    localizations: Sequence[float] = (),
    diagnostics: bool = False,
) -> HeldOut:
    """Cross-validate LW-PLS at each localization or, given none, plain PLS."""
    if not localizations:
        return cross_validate_pls(X, Y, folds, components, scaling, diagnostics)
    rows = np.linspace(0, len(X) - 1, min(len(X), MOST_LOCAL_QUERIES)).round().astype(np.intp)
    return cross_validate_lwpls(X, Y, folds, components, localizations, scaling, diagnostics, rows)


def relative_error(held_out: HeldOut, Y: Array) -> Array:
    """One figure (L, A) over all targets, each in units of its own spread."""
    error: Array = np.sqrt(((held_out.rmse(Y) / Y.std(axis=0, ddof=1)) ** 2).mean(axis=-1))
    return error
