"""What a model, gallery or parameter file says of itself, read without running it."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from edgeface.errors import ModelError
from edgeface.runtime.onnxfile import outline
from edgeface.runtime.session import MAX_MODEL_BYTES, digest

_PREFIX = "edgeface."
_TEXTS = ("kind", "name", "parent", "features")  # even where they happen to be all digits
_FOR_PROFILING = ("alive", "stages")
_FIRST = ("kind", "digest", "name", "parent", "format", "bytes")
_FIRST_RELEASE_KINDS = {"Model": "detector", "Filters": "filters"}


def describe_file(path: Path) -> dict[str, Any]:
    """Its kind, digest and size, and all else that it states. A file of a newer format is described too."""
    if (size := path.stat().st_size) > MAX_MODEL_BYTES:
        raise ModelError(f"{path}: over the limit of {MAX_MODEL_BYTES >> 20} MB for a model")
    with path.open("rb") as file:
        data = file.read(size)
    try:
        stated = _of_npz(data) if data.startswith(b"PK") else _of_onnx(data)
    except ValueError as error:
        raise ModelError(f"{path}: {error}") from error
    if "kind" not in stated:
        raise ModelError(f"{path}: {'not a model or gallery of edgeface' if data else 'the file is empty'}")
    stated |= {"digest": digest(data), "bytes": size}
    return {key: stated[key] for key in (*_FIRST, *sorted(stated)) if key in stated}


def _of_onnx(data: bytes) -> dict[str, Any]:
    metadata = outline(data).metadata if data.startswith(b"\x08") else {}
    ours = {key.removeprefix(_PREFIX): text for key, text in metadata.items() if key.startswith(_PREFIX)}
    return {key: _parsed(key, text) for key, text in ours.items() if key not in _FOR_PROFILING}


def _of_npz(data: bytes) -> dict[str, Any]:
    """The header, and the plain values at the top of the tree of parameters."""
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            keys = [key for key in ("kind", "format", "recipe", "description") if key in arrays]
            header = {key: _parsed(key, str(arrays[key])) for key in keys}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError("truncated or damaged: it is not a whole .npz file") from error
    tree = header.pop("description", None)
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if value is not None and not isinstance(value, dict | list):
            header.setdefault(key, _parsed(key, value) if isinstance(value, str) else value)
    return {key: _FIRST_RELEASE_KINDS.get(v, v) if key == "kind" else v for key, v in header.items()}


def _parsed(key: str, text: str) -> Any:
    try:
        return text if key in _TEXTS else json.loads(text)
    except (ValueError, RecursionError):
        return text
