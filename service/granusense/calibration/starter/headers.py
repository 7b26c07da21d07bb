"""What a header suggests about its column."""

import re
from enum import Enum

BATCH = re.compile(r"(batch|charge|lot|run)( ?(id|no|nr|number|name|nummer))?")
PHASE = re.compile(r"(process )?(phase|stage)( name)?")
SET = re.compile(r"(data ?|sub|sample )?set|split|partition")
TEST = re.compile(r"test(ing)?( set)?|val(id|idation)?( set)?|hold ?out", re.I)
CALIBRATION = re.compile(r"cal(ib|ibration)?( set)?|train(ing)?( set)?", re.I)
ELAPSED = re.compile(r"(?:elapsed|(?:elapsed |batch |run ?)?time) (s|min|h)")
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_UNIT = re.compile(r"%( ?(w/w|m/m))?|wt ?%|[µμunm]m|ppm|N|m?g/(g|kg|m[lL]|cm[3³])")
# Brackets also hold words such as "avg" or "PV", and a wrong unit would refuse a sound server.
_PROCESS_UNIT = re.compile(
    r"[°º] ?[CF]|[℃℉CFK]|(?i:deg ?[CF])|% ?(?i:r\.?[hf]\.?)|RH ?%|(?i:rpm|m?bar|psi|cfm|scfm)(g|a)?|[hkM]?Pa|"
    r"(mm|in) ?(H2O|Hg|WC)|k?W|m?[AV]|Hz|N[ ·]?m|k?g|m?[lL]|s|min|h|"
    r"(N?m\^?[3³]|[Nm]?[lL]|k?g|lb|m|1|U)/(s|min|hr?)"
)


class Role(Enum):
    """Each value is why such a column is no input."""

    LABEL = "looks like an id or a time"
    LAB = "looks like a lab result"
    INSTRUMENT = "not chosen"
    UNKNOWN = "not known to be an instrument's"


# The first that matches counts, so a doubtful header such as "sample temperature" is no input.
_WORDS = {
    Role.LAB: r"lod|loss on drying|moisture|water|kf|\w*(rest|produkt)feuchte|feuchte$|[dgx][vn]? \d\d|size|"
    r"(product|granule|powder|residual) humidity|assay|active|api|content|potency|purity|concentration|"
    r"fat|protein|octane|hardness|density|friability|dissolution|disintegration|melting|"
    r"powder flow|hausner|carr|yield|lab|reference",
    Role.LABEL: r"id|no|nr|number|code|index|sample|row|column|step|serial|count(er)?|batch|lot|"
    r"time|timestamp|date|clock|quality|status",
    Role.INSTRUMENT: r"\w*temp|\w*temperature?|pressure|\w*druck|dp|\w*flow|air|\w*luft\w*|humidity|rh|dew|"
    r"spray\w*|sprüh\w*|feed|speed|rpm|torque|power|current|level|valve|damper|"
    r"(tag|[tpfsl][tie]c?|pd[ti]) \d+",
}


def words(header: str) -> str:
    """`InletAirTemp_2 [°C]` becomes `inlet air temp 2 c`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))


def plain_name(header: str) -> str:
    """`LOD (%)` becomes `LOD`."""
    return "_".join(re.findall(r"[^\W_]+", _BRACKETS.sub(" ", header)))


def stated_unit(header: str) -> str:
    """Empty unless the header has a lab result's unit in brackets, or ends in a percent sign."""
    return next(filter(_UNIT.fullmatch, _unit_candidates(header)), "")


def tag_unit(header: str) -> str:
    """As `stated_unit`, but also the units of instruments."""
    units = (u for u in _unit_candidates(header) if _UNIT.fullmatch(u) or _PROCESS_UNIT.fullmatch(u))
    # In "Filter dP (A) [mbar]" the last is the unit.
    return next((u for u in reversed([*units]) if not _is_label(u, header)), "")


def _is_label(unit: str, header: str) -> bool:
    """The C of `Valve (C)` is no unit, but that of `Temp (C)` is."""
    lone_capital = len(unit) == 1 and unit.isupper() and f"({unit})" in header
    return lone_capital and not (unit in "CFK" and "temp" in header.casefold())


def _unit_candidates(header: str) -> list[str]:
    return [*map(str.strip, _BRACKETS.findall(header)), *re.findall("%$|%RH$|°[CF]$", header)]


def role_of(header: str) -> Role:
    spelled = words(header)
    return next(
        (role for role, any_of in _WORDS.items() if re.search(rf"\b({any_of})\b", spelled)), Role.UNKNOWN
    )
