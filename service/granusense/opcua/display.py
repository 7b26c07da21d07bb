"""What a server says, made fit for a terminal."""

from datetime import datetime

import numpy as np
from asyncua import ua

from granusense.opcua.values import NUMBERS

LONGEST_VALUE = 40


def printable(text: str) -> str:
    """Control characters become TOML's escapes, so a server cannot move the cursor or fake a line."""
    return "".join(c if c.isprintable() else _escape(ord(c)) for c in text)


def _escape(code: int) -> str:
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"


def toml_string(text: str) -> str:
    """Siemens ids hold double quotes, and read best between single ones."""
    if '"' in text and "'" not in text and text.isprintable():
        return f"'{text}'"
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def summary(variant: ua.Variant | None) -> str:
    if variant is None or variant.Value is None:
        return ""
    if not isinstance(variant.Value, list):
        text = _scalar(variant.Value)
        return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 3]}..."
    if variant.VariantType not in NUMBERS or not (numbers := np.array(variant.Value, dtype=float)).size:
        return f"{len(variant.Value)} values"
    return f"{numbers.size} values, {numbers.min():.4g} to {numbers.max():.4g}"


def _scalar(value: object) -> str:
    match value:
        case float():
            return f"{value:.6g}"
        case int():
            return str(value).lower()
        case str():
            return f'"{printable(value[:LONGEST_VALUE])}"'
        case ua.LocalizedText():
            return _scalar(value.Text or "")
        case datetime():
            return value.isoformat(timespec="seconds")
        case bytes():
            return f"{len(value)} bytes"
    return f"({type(value).__name__})"
