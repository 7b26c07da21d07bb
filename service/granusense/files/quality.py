"""The columns that say whether a reading is good. Bad quality is missing data, never a value."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from granusense.chemometrics.arrays import Mask
from granusense.errors import UserError
from granusense.files.codes import code
from granusense.files.options import HistorianOptions
from granusense.files.settings import suggestion
from granusense.files.status_codes import flaw, status_of
from granusense.files.table import Table, column_key

# Headers without their punctuation, most specific first. A status may also be the machine's.
_QUALITY_WORDS = ("validity", "opcquality", "qualitycode", "dataquality", "quality", "qualität", "qual")
_WORDS = (*_QUALITY_WORDS, "statuscode", "status")
Shape = Literal["long", "wide", "table"]
# Under any other header, a column is the whole row's quality only if its cells read like it.
_CERTAIN: dict[Shape, tuple[str, ...]] = {"long": _WORDS, "wide": _QUALITY_WORDS, "table": ()}
_SUSPECT = re.compile("qual|valid|status|flag")
_NUMBER = re.compile(r"\d*")
_GLANCE = 1000  # rows


class Quality:
    """Judges the readings of one campaign, so that a single day may be bad throughout."""

    def __init__(self, options: HistorianOptions) -> None:
        self._named = options.quality
        self._listed = {code(text).lower() for text in options.good_quality or ()}
        self._understood = False
        self._doubt = ""
        self._ignored: dict[str, None] = {}

    def columns(self, table: Table, tags: Sequence[str], shape: Shape) -> dict[str, str]:
        """The quality column of each of these columns of values that has one."""
        if self._named is not None:
            return self._named_columns(table, tags, self._named)
        taken = set(map(column_key, tags))
        others = {_bare(column): column for column in table.columns if column_key(column) not in taken}
        present = [word for word in _WORDS if word in others]
        shared = [others[w] for w in present if w in _CERTAIN[shape] or self._holds_codes(table, others[w])]
        found = {}
        for tag in tags:
            if candidates := [others[header] for header in _own_headers(tag) if header in others] + shared:
                found[tag] = candidates[0]
        if len(found) < len(tags):
            self._note_ignored(table, others, found.values())
        return found

    def good(self, table: Table, column: str | None, measured: bool = True) -> Mask:
        if column is None:
            return np.ones(len(table), dtype=bool)
        texts, rows = table.distinct(column)
        codes = [code(text).lower() for text in texts]
        if "0x000000c0" in codes:  # OPC DA's codes, padded: there 0 is bad
            codes = [text.replace("0x00000000", "0") for text in codes]
        good = np.array([self._is_good(text, column, measured) for text in codes], dtype=bool)
        self._understood |= bool(good.any()) or any(map(_is_named, codes))
        if shown := ", ".join([text for text in texts if text][:5]):
            self._doubt = self._doubt or f"{table.path}: no reading has a good {column}, only {shown}"
        return good[rows]

    def conclude(self) -> list[str]:
        """Notes on what was not read as quality. Refuses if no code meant anything."""
        if self._doubt and not (self._understood or self._listed):
            raise UserError(
                f"{self._doubt}; if one of those means good, list it in `good_quality`, "
                "and if the column is no quality, set quality = []"
            )
        return [
            f'"{column}" looks like quality, but is not read as such; set tags.quality = "{column}", or []'
            for column in self._ignored
        ]

    def _is_good(self, text: str, column: str, measured: bool = True) -> bool:
        if self._listed:
            return text in self._listed
        return text == "1" if "validity" in _bare(column) else _is_usable(text, measured)

    def _holds_codes(self, table: Table, column: str) -> bool:
        codes = {code(text).lower() for text in table.distinct(column)[0]}
        return any(self._is_good(text, column) or _is_named(text) for text in codes)

    def _named_columns(self, table: Table, tags: Sequence[str], patterns: list[str]) -> dict[str, str]:
        found = {tag: table.first_of(p.replace("{tag}", tag) for p in patterns) for tag in tags}
        if patterns and tags and not any(found.values()):
            hint = suggestion(patterns[0], table.columns)
            raise UserError(f'{table.path}: there is no quality column "{patterns[0]}"; {hint}')
        return {tag: column for tag, column in found.items() if column}

    def _note_ignored(self, table: Table, others: dict[str, str], used: Collection[str]) -> None:
        owned = {header for column in table.columns for header in _own_headers(column)}
        head = table.take(np.arange(len(table)) < _GLANCE)
        for header, column in others.items():
            unexplained = column not in used and header not in owned
            if unexplained and (_SUSPECT.search(header) or _only_codes(head.distinct(column)[0])):
                self._ignored[column] = None


def _is_usable(text: str, measured: bool = True) -> bool:
    status = status_of(text)
    return status is not None and not flaw(status, measured)


def _is_named(text: str) -> bool:
    """A code that can be nothing else, as a decimal number could."""
    return not text.isdecimal() and status_of(text) is not None


def _only_codes(texts: list[str]) -> bool:
    codes = {code(text).lower() for text in texts}
    good = set(filter(_is_usable, codes))
    return bool(good) and len(codes) < 8 and all(_is_named(c) or _NUMBER.fullmatch(c) for c in codes - good)


def _own_headers(tag: str) -> list[str]:
    stems = dict.fromkeys((_bare(tag), _bare(tag).removesuffix("value")))
    return [header for stem in stems if stem for word in _WORDS for header in (stem + word, word + stem)]


def _bare(header: str) -> str:
    return "".join(filter(str.isalnum, column_key(header)))


def is_quality_header(header: str) -> bool:
    return bool(_SUSPECT.search(_bare(header)))
