"""The whole calibration, from recipe to model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from granusense.calibration.dataset import Dataset
from granusense.calibration.folds import scheme_for, tuning_folds
from granusense.calibration.gating import gates_and_targets
from granusense.calibration.loading import Data, load_data, refuse_unlearnable
from granusense.calibration.recipe import Recipe
from granusense.calibration.search import best_setting, important, vip_scores
from granusense.calibration.setting import Setting
from granusense.chemometrics.scaling import Scaling
from granusense.errors import UserError
from granusense.files.settings import read_settings
from granusense.model import gsm
from granusense.model.model import Model, Provenance
from granusense.model.prediction import Status

SELF_TEST_ROWS = 5


@dataclass(frozen=True)
class Calibration:
    model: Model
    file: bytes  # the model, as a .gsm file
    figures: dict[str, Any]


def calibrate(recipe_file: Path) -> Calibration:
    recipe = read_settings(recipe_file, Recipe)
    data = load_data(recipe)
    refuse_unlearnable(recipe, data)
    try:
        return _calibrate(recipe, data)
    except UserError as error:
        raise UserError(f"{recipe_file}: {error}") from error


def _calibrate(recipe: Recipe, data: Data) -> Calibration:
    rows = data.calibration
    folds = tuning_folds(rows, recipe.validation)
    names, vip = [tag.name for tag in rows.inputs.tags], {}
    if recipe.tags.select and names:
        scores = vip_scores(rows.samples.tags, rows.Y, Scaling(True, targets=True), folds)
        vip = dict(zip(names, scores.tolist(), strict=True))
        names = [names[index] for index in important(scores)]
        rows = rows.with_tags(names)

    setting = best_setting(recipe, rows, folds)
    gates, targets = gates_and_targets(recipe, setting, rows)
    provenance = Provenance(recipe.stored(), rows.sha256(), data.simulated)
    model = Model(
        recipe.name, targets, rows.inputs, setting.treatment.features, setting.fit(rows), gates, provenance
    )
    file = gsm.encode(model, rows.samples[np.linspace(0, len(rows) - 1, SELF_TEST_ROWS).astype(int)])
    model = gsm.decode(file)  # the figures below come from what was really stored

    rmsecv = setting.hold_out(rows, folds).rmse(rows.Y)[0, -1]
    test = data.test.with_tags(names)
    figures = {
        "model_id": model.id,
        "simulated": data.simulated,
        "tags": names,
        "vip": vip,
        **_describe(setting),
        "scheme": scheme_for(rows, recipe.validation),
        "rows": {
            "calibration": len(rows),
            "test": len(test),
            "left_out": {why: len(lost) for why, lost in data.left_out.items()},
        },
        "account": data.account(),
        "batches": None if rows.batches is None else len(set(rows.batches)),
        "targets": {
            target.name: {"unit": target.unit, "rmsecv": rmsecv[index], **_test_figures(model, test, index)}
            for index, target in enumerate(targets)
        },
    }
    return Calibration(model, file, figures)


def _describe(setting: Setting) -> dict[str, Any]:
    return {
        "method": "lwpls" if setting.localization else "pls",
        "components": setting.components,
        "localization": setting.localization,
        "preprocess": [str(step) for step in setting.treatment.features.steps],
        "scale": setting.treatment.scale_spectrum,
    }


def _test_figures(model: Model, test: Dataset, index: int) -> dict[str, float | None]:
    if not len(test):
        return {"rmsep": None, "valid": None}
    predictions = [outputs[model.targets[index].name] for outputs in model.predict_rows(test.samples)]
    errors = np.array([p.estimate for p in predictions], dtype=float) - test.Y[:, index]
    return {
        "rmsep": float(np.sqrt(np.mean(errors**2))),
        "valid": float(np.mean([p.status is Status.VALID for p in predictions])),
    }
