"""What `edgeface detect` prints: a table, JSON Lines, CSV or a list of files."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from edgeface.common.spreadsheet import to_cell
from edgeface.common.text import printable
from edgeface.face import LANDMARK_COLUMNS, Face

CSV_COLUMNS = (
    "file",
    "x",
    "y",
    "width",
    "height",
    "score",
    "yaw",
    "direction",
    "name",
    "position",
    "pitch",
    "roll",
    *LANDMARK_COLUMNS,
)
_TABLE_ROW = "{:>5} {:>5} {:>5} {:>6}  {:>5} {:>4}  {:<9}  {}\n"


@dataclass(frozen=True)
class Result:
    """The faces in one picture, or in a video's frame at `position` seconds."""

    file: Path
    width: int
    height: int
    faces: list[Face]
    position: float | None = None


class Layout(NamedTuple):
    header: bytes
    lines: Callable[[Result], bytes]


def _table(result: Result) -> bytes:
    place = printable(result.file) + ("" if result.position is None else f" at {result.position:.2f} s")
    rows = [
        _TABLE_ROW.format(
            *map(round, face.box),
            f"{face.score:.3f}",
            f"{round(face.yaw):+d}",
            face.direction,
            place if face.match is None else f"{place}  ({printable(face.name or 'stranger')})",
        )
        for face in result.faces
    ]
    return ("".join(rows) or _TABLE_ROW.format(*"------", "no face", place)).encode()


def _json(result: Result) -> bytes:
    position = {} if result.position is None else {"position": round(result.position, 3)}
    record = {"file": str(result.file), **position, "width": result.width, "height": result.height}
    return json.dumps({**record, "faces": [face.as_dict() for face in result.faces]}).encode() + b"\n"


def _csv(result: Result) -> bytes:
    # "./" keeps a spreadsheet from reading a path as a formula or a number, and the path still opens.
    file = str(result.file)
    file = f"./{file}" if to_cell(file) != file or not any(map(str.isalpha, file)) else file
    position = "" if result.position is None else round(result.position, 3)
    rows = []
    for face in map(Face.as_dict, result.faces):
        name = to_cell(face["name"] or "")
        pose = face["pitch"], face["roll"], *chain(*face["landmarks"] or [[None] * len(LANDMARK_COLUMNS)])
        rows.append(
            (file, *face["box"], face["score"], face["yaw"], face["direction"], name, position, *pose)
        )
    return _csv_rows(rows)


def _csv_rows(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="surrogateescape")


def _list(result: Result) -> bytes:
    file = os.fsencode(result.file)
    return (b"./" if file.startswith(b"-") else b"") + file + b"\n" if result.faces else b""


LAYOUTS = {
    "table": Layout(
        _TABLE_ROW.format("x", "y", "width", "height", "score", "yaw", "direction", "file").encode(), _table
    ),
    "json": Layout(b"", _json),
    "csv": Layout(",".join(CSV_COLUMNS).encode() + b"\n", _csv),
    "list": Layout(b"", _list),
}
