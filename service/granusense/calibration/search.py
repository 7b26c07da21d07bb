"""Choosing by cross-validation whatever the recipe leaves open."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from granusense.calibration.dataset import Dataset
from granusense.calibration.folds import Folds, smallest_training_set
from granusense.calibration.recipe import ModelSection, Recipe, SpectrumSection
from granusense.calibration.setting import Setting, Treatment, hold_out, relative_error
from granusense.chemometrics.arrays import Array
from granusense.chemometrics.pls import fit_pls
from granusense.chemometrics.preprocess import SNV, SavitzkyGolay, Step, preprocess
from granusense.chemometrics.scaling import Scaling
from granusense.chemometrics.selection import vip
from granusense.errors import UserError
from granusense.model.features import Features

MOST_COMPONENTS = 20
LOCALIZATIONS = (8.0, 4.0, 2.0, 1.0, 0.7, 0.5, 0.4, 0.3, 0.2)


def vip_scores(X: Array, Y: Array, scaling: Scaling, folds: Folds) -> Array:
    """From the PLS model with the lowest cross-validated error."""
    errors = relative_error(hold_out(X, Y, scaling, folds, _most_components(X, folds)), Y)
    return vip(fit_pls(X, Y, int(errors.argmin()) + 1, scaling), Y.std(axis=0, ddof=1))


def important(scores: Array) -> list[int]:
    # Equal inputs all score 1, give or take rounding.
    return np.flatnonzero(scores >= 1 - 1e-9).tolist()


def best_setting(recipe: Recipe, data: Dataset, folds: Folds) -> Setting:
    scored = (
        candidate
        for treatment in _treatments(recipe.spectrum, data, folds)
        for candidate in _candidates(recipe.model, treatment, data, folds)
    )
    return min(scored, key=lambda candidate: candidate[0])[1]


def _treatments(section: SpectrumSection | None, data: Dataset, folds: Folds) -> Iterator[Treatment]:
    if section is None:
        yield Treatment(Features(), scale_spectrum=False)
        return
    for steps in _preprocessings(section, data.samples.spectra.shape[1]):
        for scale in (False, True) if section.scale is None else (section.scale,):
            features = Features(steps)
            if section.select:
                spectra = preprocess(data.samples.spectra, steps)
                scores = vip_scores(spectra, data.Y, Scaling(scale, targets=True), folds)
                features = replace(features, points=np.array(important(scores)))
            yield Treatment(features, scale)


def _preprocessings(section: SpectrumSection, points: int) -> list[tuple[Step, ...]]:
    if section.preprocess is None:
        slope = SavitzkyGolay(window=min(15, points // 8 * 2 + 3), order=2, derivative=1)
        return [(), (SNV(),), (slope,), (SNV(), slope)]
    steps = tuple(entry.step() for entry in section.preprocess)
    if any(isinstance(step, SavitzkyGolay) and step.window > points for step in steps):
        raise UserError(f"spectrum.preprocess: the window is wider than the spectrum's {points} points")
    return [steps]


def _candidates(
    section: ModelSection, treatment: Treatment, data: Dataset, folds: Folds
) -> Iterator[tuple[float, Setting]]:
    X, scaling = treatment.columns(data)
    wanted = section.components or _most_components(X, folds)
    possible = fit_pls(
        X, data.Y, min(wanted, X.shape[1], smallest_training_set(folds) - 1), scaling
    ).components
    if not possible:
        raise UserError("after preprocessing, nothing in the inputs varies with the targets; check the data")
    if section.components and possible < wanted:
        raise UserError(
            f"model.components is {wanted}, but {len(X)} rows of {X.shape[1]} inputs support only {possible} "
            "under cross-validation; lower it, or leave it out"
        )
    local = (section.localization,) if section.localization else LOCALIZATIONS
    grids: dict[str, list[tuple[float, ...]]] = {
        "pls": [()],
        "lwpls": [local],
        "auto": [local] if section.localization else [(), local],
    }
    first = possible if section.components else 1
    for localizations in grids[section.method]:
        errors = relative_error(hold_out(X, data.Y, scaling, folds, possible, localizations), data.Y)
        for localization, by_components in zip(localizations or [None], errors, strict=True):
            components = first + int(by_components[first - 1 :].argmin())
            yield by_components[components - 1], Setting(treatment, components, localization)


def _most_components(X: Array, folds: Folds) -> int:
    return max(1, min(MOST_COMPONENTS, X.shape[1], smallest_training_set(folds) - 2))
