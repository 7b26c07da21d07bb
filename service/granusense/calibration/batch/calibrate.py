"""The whole calibration of a batch model, from recipe to model."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from granusense.calibration.batch.loading import BatchData, load_batches
from granusense.calibration.batch.quality.data import add_attributes
from granusense.calibration.batch.quality.targets import TargetResult, assess_targets, fit_targets
from granusense.calibration.batch.recipe import BatchRecipe
from granusense.calibration.batch.training import Training, train
from granusense.files.settings import read_settings
from granusense.model import gsm
from granusense.model.batch import BatchModel, BatchVerdict
from granusense.model.inputs import Inputs
from granusense.model.model import Provenance

SELF_TEST_BATCHES = 2


@dataclass(frozen=True)
class BatchCalibration:
    model: BatchModel
    file: bytes  # the model, as a .gsm file
    recipe: BatchRecipe
    data: BatchData
    training: Training
    test: list[BatchVerdict]
    results: dict[str, TargetResult]


def calibrate_batches(recipe_file: Path) -> BatchCalibration:
    recipe = read_settings(recipe_file, BatchRecipe)
    data, section = add_attributes(recipe, load_batches(recipe)), recipe.model
    traces = [batch.trace for batch in data.calibration]
    training = train(
        traces, recipe.tags.columns, data.phases, data.timed, section.confidence, section.components
    )
    digest = hashlib.sha256(b"".join(trace.seconds.tobytes() + trace.values.tobytes() for trace in traces))
    fits = fit_targets(recipe, data, training.monitor)
    for pooled in (own.fit.data for own in fits):
        constants = pooled.X[:, training.monitor.tucker.ranks[0] :]
        digest.update(b"".join(a.tobytes() for a in (constants, pooled.lots.shares, pooled.reference)))
    provenance = Provenance(recipe.stored(), digest.hexdigest(), data.simulated)
    model = BatchModel(
        recipe.name,
        Inputs(recipe.tags.tags(), None, data.phases),
        training.monitor,
        provenance,
        tuple(own.fit.target for own in fits),
        qualities=tuple(own.fit.quality for own in fits),
        nozzle=recipe.nozzle.nozzle() if recipe.nozzle else None,
    )
    # These have every attribute, so that the targets are tested too.
    examples = [batch.trace for batch in fits[0].calibration.batches] if fits else traces
    file = gsm.encode(model, tuple(examples[:SELF_TEST_BATCHES]))
    stored = gsm.decode(file)  # every figure comes from what was really stored
    assert isinstance(stored, BatchModel)
    test = {batch.name: stored.judge(batch.trace) for batch in data.test}
    results = assess_targets(recipe, stored, fits, {name: verdict.outputs for name, verdict in test.items()})
    return BatchCalibration(stored, file, recipe, data, training, list(test.values()), results)
