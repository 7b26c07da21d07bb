"""A bad recipe or data file gets one message, and nothing is written."""

import pytest

from tests.support.commands import calibrate, refusal, write_toml
from tests.support.data import GRANULATION
from tests.support.recipes import FOUR_TAGS, ROWS, granulation


def message(tmp_path, recipe):
    said = refusal("calibrate", write_toml(tmp_path / "recipe.toml", recipe), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    return said


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"model": {"componets": 2}}, 'model: unknown key "componets"; did you mean "components"?'),
        ({"model": {"components": "two"}}, "model.components: should be a valid integer"),
        ({"model": {"components": 5}}, "support only 4"),
        ({"model": {"method": "pls", "localization": 1}}, "localization belongs to"),
        ({"name": "../escape"}, "use letters, digits"),
        ({"targets": None}, "targets: is missing"),
        ({"targets": {"lod": {"unit": "%", "max": 10}}}, "past its min or max"),
        ({"tags": None}, "the model has no inputs"),
        ({"tags": {"columns": ["product_temperatur"]}}, 'did you mean "product_temperature"?'),
        ({"tags": {"columns": ["lod"]}}, "is a target"),
        ({"tags": {"columns": FOUR_TAGS, "units": {"other": "K"}}}, "not an input"),
        ({"spectrum": {"unit": "nm"}}, "there is no spectrum"),
        ({"spectrum": {"unit": "nm", "preprocess": [{"savgol": {"window": 4}}]}}, "odd number"),
        ({"data": {"file": "absent.csv"}}, "absent.csv: No such file"),
        ({"data": {"file": GRANULATION, "test": {"set": ["valdation"]}}}, 'did you mean "validation"?'),
        ({"data": {"file": GRANULATION, "test": {"set": ["validation", "calibration"]}}}, "too few"),
        ({"data": {"file": GRANULATION}, "validation": {"scheme": "batch"}}, "set data.batch"),
    ],
)
def test_recipe(tmp_path, changes, expected):
    assert expected in message(tmp_path, granulation(**changes))


def test_broken_toml_names_the_line(tmp_path):
    (tmp_path / "recipe.toml").write_text('name = "a"\ntargets = {')
    assert "recipe.toml: this is not valid TOML" in refusal(
        "calibrate", tmp_path / "recipe.toml", "--out", tmp_path
    )


def with_rows(tmp_path, rows, **data):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    return granulation(data={"file": "rows.csv", "batch": "batch", **data})


@pytest.mark.parametrize("column", ["product_temperature", "lod"])
@pytest.mark.parametrize("cell", ["", "broken", "inf"])
def test_a_hole_names_its_line_or_is_counted(tmp_path, column, cell):
    rows = ROWS.astype(str)
    rows.loc[3, column] = cell
    assert f"rows.csv, line 5: {column} is" in message(tmp_path, with_rows(tmp_path, rows))
    counts = calibrate(tmp_path, with_rows(tmp_path, rows, incomplete="drop"))["rows"]
    assert (counts["calibration"], sum(counts["left_out"].values())) == (48, 1)


def test_a_constant_column(tmp_path):
    said = message(tmp_path, with_rows(tmp_path, ROWS.assign(product_temperature=40)))
    assert "product_temperature is 40 in every calibration row" in said


def test_identical_spectra(tmp_path):
    rows = ROWS.assign(**{str(point): point / 7 for point in range(1000, 1010)})
    recipe = with_rows(tmp_path, rows) | {"spectrum": {"unit": "nm"}}
    assert "has the same spectrum" in message(tmp_path, recipe)


def test_too_few_batches(tmp_path):
    recipe = with_rows(tmp_path, ROWS.assign(batch="one")) | {"validation": None}
    assert "needs 3 calibration batches, and the data has 1" in message(tmp_path, recipe)
