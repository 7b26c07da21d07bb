"""Spectra as instruments save them. A file is read whole and right, or refused by name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from granusense.errors import UserError
from granusense.files.instruments.dpt import read_dpt
from granusense.files.instruments.jcamp import read_jcamp
from granusense.files.instruments.opus import read_opus
from granusense.files.instruments.scan import BackgroundError, Scan
from granusense.files.instruments.spc import read_spc

__all__ = ["MAX_BYTES", "BackgroundError", "Scan", "is_instrument_file", "read_scans"]

MAX_BYTES = 200_000_000

Reader = Callable[[Path, bytes], list[Scan]]
_READERS: dict[str, Reader] = {
    "spc": read_spc,
    "dpt": read_dpt,
    **dict.fromkeys(("dx", "jdx", "jcm", "jcamp"), read_jcamp),
}


def is_instrument_file(path: Path) -> bool:
    return _reader_for(path) is not None


def read_scans(path: Path) -> list[Scan]:
    """Every spectrum in the file, and at least one."""
    reader = _reader_for(path)
    if reader is None:
        endings = ", ".join(f".{ending}" for ending in _READERS)
        raise UserError(f"{path}: the name of an instrument file ends in {endings} or, for OPUS, a number")
    try:
        scans = reader(path, _content(path))
    except UserError as error:
        raise type(error)(f"{path}: {error}") from error
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}") from error
    except Exception as error:  # on a damaged file, the libraries raise whatever they run into
        raise UserError(f"{path}: the file is incomplete or damaged ({error}); save it again") from error
    if len(scans) == 1:
        return scans
    return [replace(scan, source=f"{scan.source}#{number}") for number, scan in enumerate(scans, 1)]


def _reader_for(path: Path) -> Reader | None:
    ending = path.suffix[1:].lower()
    return read_opus if ending.isdecimal() else _READERS.get(ending)


def _content(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"the file is larger than {MAX_BYTES // 10**6} MB; save fewer spectra in each file")
    if content := path.read_bytes():
        return content
    raise UserError("the file is empty; save it again")
