"""Granulation runs from the rows of a table: materials in numbered columns, and settings."""

import re
from collections.abc import Mapping
from math import nan

from granusense.errors import UserError
from granusense.files.materials import property_unit
from granusense.files.table import Table, column_key
from granusense.model.high_shear.materials import Ingredient, Materials
from granusense.model.high_shear.process import SETTINGS
from granusense.model.high_shear.run import MOST_INGREDIENTS, Run, tag_units, work_out

_MATERIAL = re.compile(r"material (\d+)")


def read_runs(table: Table, materials: Materials) -> list[Run] | None:
    """None for a table that has the derived tags themselves, and no formulations."""
    slots = [found[1] for name in table.columns if (found := _MATERIAL.fullmatch(column_key(name)))]
    if not slots and all(name in table for name in tag_units(materials)):
        return None
    if not 0 < len(slots) <= MOST_INGREDIENTS:
        raise UserError(
            f"{table.path}: give each formulation in columns material_1, percent_1, material_2, percent_2 "
            f"and so on, up to {MOST_INGREDIENTS}"
        )
    for name in table.columns:  # the one setting with a default, which would take its place unnoticed
        if "liquid density" in column_key(name) and "liquid_density" not in table:
            raise UserError(f'{table.path}: head "{name}" with "liquid_density" alone, and give it in g/mL')
    ingredients = zip(*(_ingredients(table, slot, materials) for slot in slots), strict=True)
    settings = _filled_cells(table, SETTINGS)
    return [
        work_out(materials, [ingredient for ingredient in formulation if ingredient], own)
        for formulation, own in zip(ingredients, settings, strict=True)
    ]


def _ingredients(table: Table, slot: str, materials: Materials) -> list[Ingredient | None]:
    names, percent = table.text(f"material_{slot}").tolist(), f"percent_{slot}"
    amounts = zip(table.numbers(percent).tolist(), table.filled(percent), strict=True)
    measured = _filled_cells(table, {name: property_unit(name) for name in materials.properties}, f"_{slot}")
    return [
        Ingredient(name, amount if given else nan, own) if name or given else None
        for name, (amount, given), own in zip(names, amounts, measured, strict=True)
    ]


def _filled_cells(table: Table, units: Mapping[str, str], suffix: str = "") -> list[dict[str, float]]:
    """By row. Text becomes NaN, so that a mistyped number is refused and not taken for an empty cell."""
    rows: list[dict[str, float]] = [{} for _ in range(len(table))]
    for name, unit in units.items():
        if (column := name + suffix) in table:
            for row, value, given in zip(
                rows, table.numbers(column, unit), table.filled(column), strict=True
            ):
                if given:
                    row[name] = float(value)
    return rows
