"""The check before a command's work: its output replaces neither an input nor a file of another kind."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np

from edgeface.common.files import StrPath, status_of
from edgeface.errors import SettingError
from edgeface.runtime.onnxfile import outline
from edgeface.runtime.session import MAX_MODEL_BYTES

Output = Literal["detector", "gallery", "trained model", "report"]

_REPORT = re.compile(rb'<!DOCTYPE html><html lang="en"><head>.{,400}<title>edgeface: ', re.DOTALL)
_TRAINED = ("detector", "Model")  # the second is format 1's word


def check_output(path: StrPath, kind: Output, inputs: Iterable[StrPath | None] = ()) -> None:
    """Raises SettingError, or OSError for a path that leads nowhere. An earlier result may be replaced."""
    status = status_of(path)
    if status is not None and stat.S_ISDIR(status.st_mode):
        raise SettingError(f"{path} is a folder; give the name of a file")
    if status is not None and not stat.S_ISREG(status.st_mode):
        return  # a device or a pipe
    folder = next(above for above in Path(os.path.realpath(path)).parents if above.exists())
    if not os.access(folder, os.W_OK):
        raise SettingError(f"{path} cannot be written: {folder} is read-only")
    if status is None:
        return
    for source in filter(None, inputs):
        if (other := status_of(source)) is not None and os.path.samestat(status, other):
            raise SettingError(f"{path} is also an input, so it is not replaced; give another name")
    if status.st_size and (found := _kind_of(Path(path))) != kind:
        what = f"is not a {kind}" + (f" but a {found}" if found else "")
        raise SettingError(f"{path} {what}, so it is not replaced; give another name or move it away")


def _kind_of(path: Path) -> str | None:
    """By content, whatever the name. A damaged file has no kind: nothing shows whose it was."""
    if path.stat().st_size > MAX_MODEL_BYTES:
        return None
    data = path.read_bytes()
    if _REPORT.match(data):
        return "report"
    try:
        if not data.startswith(b"PK"):
            return outline(data, nodes=False).metadata.get("edgeface.kind")
        with np.load(path) as arrays:
            return "trained model" if str(arrays["kind"]) in _TRAINED else None
    except Exception:  # zipfile, zlib and numpy raise many kinds on a stranger's file
        return None
