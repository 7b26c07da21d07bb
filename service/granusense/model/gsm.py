"""The `.gsm` model file: a zip of JSON and plain arrays, followed by its SHA-256. It holds no code."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from granusense.chemometrics.arrays import Array
from granusense.errors import UserError
from granusense.model.batch import BatchModel, Trace
from granusense.model.gsm_formats import FORMAT, Json, upgrade
from granusense.model.inputs import Samples
from granusense.model.model import Model

MAX_BYTES = 2 << 30
_DIGEST_LENGTH = 64
# Another processor or BLAS rounds differently, and no more than this.
_SELF_TEST_TOLERANCE = 1e-6


AnyModel = Model | BatchModel
_STRICT = ConfigDict(arbitrary_types_allowed=True, extra="forbid", allow_inf_nan=False)


M = TypeVar("M", bound=AnyModel)
E = TypeVar("E")


@with_config(_STRICT)
@dataclass(frozen=True)
class _Contents(Generic[M, E]):
    """A field's key in the file is its name, or else the "alias" in its metadata."""

    format: int
    kind: str
    model: M
    examples: E
    expected: Array


@dataclass(frozen=True)
class Kind:
    model: type
    examples: Any  # the type of what the model is tried on as it loads
    answers: Callable[[Any, Any], Array]  # of the model, for those examples

    @cached_property
    def schema(self) -> TypeAdapter[_Contents[Any, Any]]:
        contents: Any = _Contents
        return TypeAdapter(contents[self.model, self.examples])


def _regression_answers(model: Model, examples: Samples) -> Array:
    """Every number that the model gives, each relative to its natural size."""
    return np.array(
        [
            np.array([p.estimate, p.lower, p.upper, p.t2, p.q, p.input_check], dtype=float)
            / [*[target.high - target.low] * 3, model.gates.t2_limit, model.gates.q_limit, 1]
            for outputs in model.predict_rows(examples)
            for target, p in zip(model.targets, outputs.values(), strict=True)
        ]
    )


def _batch_answers(model: BatchModel, examples: Sequence[Trace]) -> Array:
    """On a scale that is relative for large numbers. What is withheld counts as zero."""
    return np.arcsinh(
        [
            number or 0.0
            for trace in examples
            for verdict in (model.follow(trace), model.judge(trace))
            for p in verdict.outputs.values()
            for number in (p.estimate, p.lower, p.upper, p.t2, p.q)
        ]
    )


KINDS = {
    "regression": Kind(Model, Samples, _regression_answers),
    "batch": Kind(BatchModel, tuple[Trace, ...], _batch_answers),
}


def encode(model: AnyModel, examples: object) -> bytes:
    """The same model always gives the same bytes, and so the same id."""
    ((name, kind),) = ((name, kind) for name, kind in KINDS.items() if type(model) is kind.model)
    contents = _Contents(FORMAT, name, replace(model, id=""), examples, kind.answers(model, examples))
    return _pack(kind.schema.dump_python(contents, by_alias=True))


def for_samples(model: AnyModel) -> Model:
    if isinstance(model, BatchModel):
        raise UserError(f"{model.name} judges whole batches, but this needs a model of single samples")
    return model


def _pack(fields: Json) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:

        def store(array: Array) -> dict[str, str]:
            name = f"arrays/{len(archive.filelist)}.npy"
            with archive.open(_entry(name), "w") as entry:
                np.save(entry, np.ascontiguousarray(array), allow_pickle=False)
            return {"$array": name}

        manifest = json.dumps(fields, default=store, indent=1, allow_nan=False)
        archive.writestr(_entry("model.json"), manifest)
        # The checksum is the zip's comment, so it can cover every byte before it.
        archive.comment = bytes(_DIGEST_LENGTH)
    body = buffer.getvalue()[:-_DIGEST_LENGTH]
    return body + hashlib.sha256(body).hexdigest().encode()


def decode(data: bytes) -> AnyModel:
    body, digest = memoryview(data)[:-_DIGEST_LENGTH], data[-_DIGEST_LENGTH:]
    if data and not data.startswith(b"PK"):
        raise UserError("this is not a model file; `granusense calibrate` writes them")
    if hashlib.sha256(body).hexdigest().encode() != digest:
        raise UserError("the checksum does not match, so the file is incomplete or damaged; copy it again")
    try:
        contents = _unpack(data)
        model = replace(contents.model, id=digest[:12].decode())
        answers = KINDS[contents.kind].answers(model, contents.examples)
        passed = answers.size and np.allclose(answers, contents.expected, rtol=0, atol=_SELF_TEST_TOLERANCE)
    except UserError:
        raise
    except Exception as error:  # zipfile and numpy have many ways to fail on a malformed file
        detail = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise UserError(f"the contents are not a model ({detail}); calibrate it again") from error
    if not passed:
        raise UserError("the model does not reproduce the results stored in it; calibrate it again")
    return model


def checksum(data: bytes) -> str:
    """That of a file which `decode` has accepted."""
    return data[-_DIGEST_LENGTH:].decode()


def load(path: str | PathLike[str]) -> AnyModel:
    return read(Path(path))[0]


def read(file: Path) -> tuple[AnyModel, bytes]:
    """The model, and the very bytes that it came from."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise UserError(f"a model file may hold at most {MAX_BYTES >> 30} GiB")
        data = file.read_bytes()
        return decode(data), data
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
    except UserError as error:
        raise UserError(f"{file}: {error}") from error


def _unpack(data: bytes) -> _Contents[AnyModel, Any]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.filelist) > MAX_BYTES:
            raise UserError(f"a model file may hold at most {MAX_BYTES >> 30} GiB")

        def fetch(item: Json) -> Any:
            if "$array" not in item:
                return item
            with archive.open(item["$array"]) as entry:
                return np.load(entry, allow_pickle=False)

        # Before any array is read, as a newer format may keep them in another way.
        manifest = json.loads(archive.read("model.json"))
        upgrade(manifest)
        if (kind := KINDS.get(manifest["kind"])) is None:
            raise UserError(
                f"the model is of the kind {manifest['kind']!r:.60}, and this granusense knows only "
                f"{', '.join(KINDS)}; upgrade granusense"
            )
        return kind.schema.validate_python(json.loads(json.dumps(manifest), object_hook=fetch))


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # dated 1980, not now
    entry.create_system = 3  # nor does the operating system leave a mark
    return entry
