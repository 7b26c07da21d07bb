from granusense.simulator.faults import THICKEST_FILM
from granusense.simulator.plant import Plant


def test_a_film_grows_slowly_and_reads_as_water_without_tripping_a_gate(models):
    clean, filmed = (Plant(seed=1, scale="pilot", points=256) for _ in range(2))
    filmed.faults.inject("film:2")
    for plant in (clean, filmed):
        plant.advance(1800)
    truly, falsely = (models["lod-nir"].predict(spectrum=p.read_spectrum())["lod"] for p in (clean, filmed))
    assert 0.7 < falsely.value - truly.value < 1.3
    filmed.advance(1e6)
    assert filmed.faults.film == THICKEST_FILM
    filmed.faults.clear()
    assert filmed.faults.film == 0
