"""The folder of result pictures. No file in it is ever replaced."""

import io
import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from edgeface.cli.layouts import Result
from edgeface.common.files import make_folder, write_new
from edgeface.drawing import draw_faces

_KEPT_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".bmp": "BMP", ".webp": "WEBP"}
_MAX_STEM_BYTES = 220  # leaves room for a position, a number and a suffix in the usual 255


class ResultPictures:
    """Writes each result under the name that its picture has within the searched folder."""

    def __init__(self, folder: Path, searched: Iterable[Path]) -> None:
        make_folder(folder)
        self._folder, self._searched = folder, frozenset(searched)
        self._written: set[Path] = set()

    def write(self, picture: Image.Image, result: Result) -> Path:
        root = next((path for path in reversed(result.file.parents) if path in self._searched), None)
        name = (
            result.file.relative_to(root)
            if root and ".." not in result.file.parts[len(root.parts) :]
            else None
        )
        wanted = self._folder / (name or result.file.name)
        suffix = wanted.suffix if wanted.suffix.lower() in _KEPT_FORMATS else ".jpg"
        stem = wanted.stem
        while len(os.fsencode(stem)) > _MAX_STEM_BYTES:
            stem = stem[:-1]
        if result.position is not None:
            stem += f"-{result.position:09.3f}s"
        encoded = io.BytesIO()
        draw_faces(picture, result.faces).save(encoded, _KEPT_FORMATS[suffix.lower()], quality=90)

        make_folder(wanted.parent)
        for number in itertools.count(1):
            target = wanted.with_name(f"{stem}{suffix}" if number == 1 else f"{stem}-{number}{suffix}")
            if target not in self._written and _claim(target, encoded.getvalue()):
                break
        self._written.add(target)
        return target


def _claim(target: Path, data: bytes) -> bool:
    """Write a new file, or accept an earlier run's identical one. False if the name is taken."""
    try:
        write_new(target, data)
    except FileExistsError:
        return target.is_file() and target.stat().st_size == len(data) and target.read_bytes() == data
    return True
