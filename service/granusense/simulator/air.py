"""Moist air at atmospheric pressure. Units are °C, Pa, and kg of water per kg of dry air."""

from math import exp

ATMOSPHERE = 101_325.0
WATER_TO_AIR_MOLAR_MASS = 0.622


def saturation_pressure(temperature: float) -> float:
    return 610.94 * exp(17.625 * temperature / (temperature + 243.04))


def humidity_at(vapour_pressure: float) -> float:
    return WATER_TO_AIR_MOLAR_MASS * vapour_pressure / (ATMOSPHERE - vapour_pressure)


def relative_humidity(humidity: float, temperature: float) -> float:
    """In per cent."""
    vapour_pressure = ATMOSPHERE * humidity / (WATER_TO_AIR_MOLAR_MASS + humidity)
    return min(100.0, 100 * vapour_pressure / saturation_pressure(temperature))
