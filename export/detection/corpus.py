"""The tuning pictures, decoded once into one file, with soft labels."""

import csv
import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.images.colour import CHROMA_STEP

Bytes = NDArray[np.uint8]

# The columns of `Photo.faces`. Yaw is in degrees and may be NaN; roll is in radians, clockwise.
X, Y, WIDTH, HEIGHT, YAW, ROLL, QUALITY = range(7)
UNKNOWN = -1.0  # the quality of something that may or may not be a face
HELD_OUT_SHARE = 0.04
DOUBTED, TRUSTED = 0.3, 0.8  # the labelling model's scores that become qualities 0 and 1
FOREHEAD = 0.15  # of a height: what the boxes of masked faces leave out


@dataclass(frozen=True)
class Source:
    """A data set's part in tuning."""

    faces: float  # how often a face is drawn from it
    others: float  # how often a place without regard to faces is
    portraits: bool = False  # every picture shows one face for certain, whatever its score


@dataclass(frozen=True)
class Photo:
    path: Path
    source: str
    held_out: bool
    faces: Floats  # (n, 7)
    luma: Bytes  # (height, width)
    chroma: Bytes  # (height, width, 2) at every `CHROMA_STEP` pixels
    _halvings: list[Any] = field(default_factory=list)

    def level(self, scale: float) -> Any:
        """The luma, halved as the pyramid does before it interpolates to this scale."""
        luma, number = self.luma, 0
        while scale * 2**number <= 0.55 and min(luma.shape) >= 4:
            if number == len(self._halvings):
                self._halvings.append(cv2.resize(luma, (luma.shape[1] // 2, luma.shape[0] // 2)))
            luma, number = self._halvings[number], number + 1
        return luma


def read_corpus(data: Path, sources: Mapping[str, Source], cache: Path) -> list[Photo]:
    """`data` has a folder for each source. The pixels are kept in `cache`."""
    listed = [entry for name, source in sources.items() for entry in _entries(data / name, source)]
    pixels, sizes = cache / "pixels.bin", cache / "sizes.npy"
    if not sizes.exists() or len(np.load(sizes)) != len(listed):
        with pixels.open("wb") as file:
            np.save(sizes, [_decode(path, file) for path, *_ in listed])
    stored, photos, start = np.fromfile(pixels, np.uint8), [], 0
    for entry, (height, width) in zip(listed, np.load(sizes).tolist(), strict=True):
        planes = []
        for shape in (height, width), (*_chroma_size(height, width), 2):
            planes.append(stored[start : start + math.prod(shape)].reshape(shape))
            start += math.prod(shape)
        photos.append(Photo(*entry, planes[0], planes[1]))
    return photos


def _chroma_size(height: int, width: int) -> tuple[int, int]:
    return -(-height // CHROMA_STEP), -(-width // CHROMA_STEP)


def _decode(path: Path, file: Any) -> tuple[int, int]:
    picture: Any = cv2.imread(str(path))
    planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YCrCb)
    height, width = planes.shape[:2]
    small = cv2.resize(planes, _chroma_size(height, width)[::-1], interpolation=cv2.INTER_LINEAR)
    file.write(planes[..., 0].tobytes() + small[..., [2, 1]].tobytes())
    return height, width


def _entries(folder: Path, source: Source) -> Iterator[tuple[Path, str, bool, Floats]]:
    rows = defaultdict(list)
    if (folder / "faces.csv").exists():
        with (folder / "faces.csv").open(newline="") as file:
            for row in csv.DictReader(file):
                rows[row["file"]].append(row)
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.suffix.lower() not in (".jpg", ".jpeg", ".png") or (source.portraits and not rows[name]):
            continue
        faces = np.array([_face(row) for row in rows[name]], np.float32).reshape(-1, 7)
        if source.portraits:
            faces[faces[:, HEIGHT].argmax(), QUALITY] = 1
        elif not source.faces:
            faces[:, QUALITY] = UNKNOWN
        group = next((row["person"] for row in rows[name] if row.get("person")), name)
        yield path, folder.name, zlib.crc32(group.encode()) % 1000 < 1000 * HELD_OUT_SHARE, faces


def _face(row: dict[str, str]) -> list[float]:
    def number(column: str) -> float:
        return float(row.get(column) or math.nan)

    x, y, width, height = map(number, ("x", "y", "width", "height"))
    if "mask" in row:
        y, height, quality = y - FOREHEAD * height, (1 + FOREHEAD) * height, 1 - 0.2 * number("ignore")
    elif "score" in row:
        quality = min(max((number("score") - DOUBTED) / (TRUSTED - DOUBTED), 0), 1)
    else:
        quality = UNKNOWN if number("ignore") else 1
    # From the eyes to the mouth, which unlike the line of the eyes holds in profile too.
    across, down = (
        number(f"mouth1_{axis}") + number(f"mouth2_{axis}") - number(f"eye1_{axis}") - number(f"eye2_{axis}")
        for axis in "xy"
    )
    roll = math.atan2(-across, down) if down > 0 else 0.0
    return [x + width / 2, y + height / 2, width, height, number("yaw"), roll, quality]
