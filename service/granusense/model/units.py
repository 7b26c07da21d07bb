"""Units are compared, never converted: a mismatch is for a person to resolve."""

import re
import unicodedata

# Moisture as a share of the wet mass, which LOD is. %DC, %RG and dry-basis units are other quantities.
_WET_BASIS = ("%MC", "%mc", "MC%", "%M", "%LOD", "%wb", "%w.b.", "%wetbasis")
_SPELLINGS = {
    "°C": ("C", "c", "°c", "degC", "degc", "DegC", "DEGC", "Cel", "Celsius", "oC"),
    "°F": ("F", "degF", "DegF", "Fahrenheit"),
    "%": ("%RH", "%rH", "%rh", "%r.H.", "RH%", "percent", "pct", "%w/w", "wt%", "%m/m", *_WET_BASIS),
    "μm": ("um", "micron", "microns"),
    "m3/h": ("m^3/h", "m3/hr"),
    "m3/min": ("m^3/min",),
    "NL/min": ("Nl/min", "nl/min"),
    "L/min": ("l/min",),
    "bar": ("Bar",),
    "mbar": ("mBar", "hPa"),
}
_WITH_UNIT = (
    r"(?P<name>.+?)[\s_]*[(\[](?P<unit>.*)[)\]]",
    r"(?P<name>[^%]+?)(?:[\s_,/]+in)?[\s_,/]*(?P<unit>(?:wt ?)?%[^%]*)",
    r"(?P<unit>%)[\s_]*(?P<name>.+)",
)
_USUAL = {spelling: usual for usual, spellings in _SPELLINGS.items() for spelling in spellings}


def units_conflict(one: str | None, other: str | None) -> bool:
    """True where both are known and are not two spellings of one unit."""
    return bool(one and other and _usual(one) != _usual(other))


def is_percent(unit: str) -> bool:
    return "%" in _usual(unit)


def is_fraction(unit: str) -> bool:
    """Such as g/g, in which 4.56% is 0.0456."""
    above, _, below = _usual(unit).casefold().partition("/")
    return above == below or (not below and above in ("1", "-", "fraction", "ratio"))


def split_unit(header: str) -> tuple[str, str | None]:
    """`LOD (%)`, `LOD %` and `%LOD` are all `LOD` in `%`."""
    for pattern in _WITH_UNIT:
        if found := re.fullmatch(pattern, header):
            return found["name"], found["unit"].strip()
    return header, None


def _usual(unit: str) -> str:
    plain = unicodedata.normalize("NFKC", unit).replace(" ", "")
    return _USUAL.get(plain, plain)


def quantity(value: float, unit: str | None) -> str:
    return f"{value:.4g} {unit}" if unit else f"{value:.4g}"
