"""Units are compared, never converted: a mismatch is for a person to resolve."""

import unicodedata

_SPELLINGS = {
    "°C": ("C", "c", "°c", "degC", "degc", "DegC", "DEGC", "Cel", "Celsius", "oC"),
    "°F": ("F", "degF", "DegF", "Fahrenheit"),
    "%": ("%RH", "%rH", "%rh", "%r.H.", "RH%", "percent", "pct", "%w/w", "wt%"),
    "μm": ("um", "micron", "microns"),
    "m3/h": ("m^3/h", "m3/hr"),
    "m3/min": ("m^3/min",),
    "NL/min": ("Nl/min", "nl/min"),
    "L/min": ("l/min",),
    "bar": ("Bar",),
    "mbar": ("mBar", "hPa"),
}
_USUAL = {spelling: usual for usual, spellings in _SPELLINGS.items() for spelling in spellings}


def units_conflict(one: str | None, other: str | None) -> bool:
    """True where both are known and are not two spellings of one unit."""
    return bool(one and other and _usual(one) != _usual(other))


def _usual(unit: str) -> str:
    plain = unicodedata.normalize("NFKC", unit).replace(" ", "")
    return _USUAL.get(plain, plain)


def quantity(value: float, unit: str | None) -> str:
    return f"{value:.4g} {unit}" if unit else f"{value:.4g}"
