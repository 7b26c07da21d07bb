"""The three granulators and their nominal settings."""

from dataclasses import dataclass

from granusense.errors import UserError


@dataclass(frozen=True)
class Scale:
    name: str
    charge: float  # kg of dry powder
    air_contact: float  # fitted factor from metered air to the air that acts on the bed
    air_volume: float  # m³/min
    inlet_temperature: float  # °C, while spraying
    spray_rate: float  # g/min
    spray_air_volume: float  # NL/min


SCALES = {
    scale.name: scale
    for scale in (
        Scale(
            "laboratory", 4, 1.15, air_volume=1.5, inlet_temperature=80, spray_rate=34, spray_air_volume=150
        ),
        Scale("pilot", 25, 0.92, air_volume=8, inlet_temperature=84, spray_rate=192, spray_air_volume=175),
        Scale(
            "commercial", 100, 0.85, air_volume=30, inlet_temperature=87, spray_rate=735, spray_air_volume=700
        ),
    )
}


def scale_named(name: str) -> Scale:
    if name not in SCALES:
        raise UserError(f"The simulator has no scale {name!r}. Use one of: {', '.join(SCALES)}.")
    return SCALES[name]
