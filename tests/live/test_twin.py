from copy import copy

from tests.support.bench import Bench, context, spectrum, tags


def test_a_twin_starts_from_what_the_line_knows_and_shares_nothing(models, simulated):
    live = Bench(models["lod-tags"], models["lod-nir"])
    live.deliver(1, context(0), tags(0, simulated[0]), spectrum(1, simulated[0]))
    trial = copy(live)
    trial.line = live.line.twin(models["lod-nir"])
    alone = Bench(models["lod-nir"])
    assert trial.advance(1) == alone.deliver(1, context(0), tags(0, simulated[0]), spectrum(1, simulated[0]))
    assert trial.deliver(2, spectrum(2, simulated[1])) == alone.deliver(2, spectrum(2, simulated[1]))
    assert trial.output.prediction.estimate is not None
    assert live.line.intake.buffer.spectra.times == [1]


def test_a_shadow_needs_its_own_snapshots_only_for_inputs_that_the_line_does_not_keep(models):
    assert Bench(models["lod-nir"]).line.keeps_inputs_of(models["lod-tags"])
    assert not Bench(models["lod-tags"]).line.keeps_inputs_of(models["lod-nir"])
