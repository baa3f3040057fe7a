"""The tuning pictures, decoded once into one file, with soft labels."""

import csv
import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.face import LANDMARK_COLUMNS

Bytes = NDArray[np.uint8]

# The columns of `Photo.faces`. Yaw and pitch are in degrees, and roll in radians, clockwise. All but the
# box, the roll and the quality may be NaN.
X, Y, WIDTH, HEIGHT, YAW, ROLL, QUALITY, PITCH = range(8)
LANDMARKS, COLUMNS = slice(8, 18), 18
CHROMA_STEP = 2  # pixels, as in a JPEG or a camera's frame
# To save memory a picture is shrunk until its smallest face has one of these heights, in pixels,
KEPT_HEIGHTS = 48, 48, 56, 96
WITHOUT_FACES = 0.7  # or else by this factor
UNKNOWN = -1.0  # the quality of something that may or may not be a face
HELD_OUT_SHARE = 0.04
DOUBTED, TRUSTED = 0.3, 0.8  # the labelling model's scores that become qualities 0 and 1
FOREHEAD = 0.15  # of a height: what the boxes of masked faces leave out


@dataclass(frozen=True)
class Source:
    """A data set's part in tuning."""

    faces: float  # how often a face is drawn from it
    others: float  # how often a place without regard to faces is
    scales: tuple[float, float] = 0.25, 1.0  # the least and the most that its pictures are kept at
    portraits: bool = False  # every picture shows one face for certain, whatever its score


class Entry(NamedTuple):
    """The first fields of a `Photo`."""

    path: Path
    source: str
    held_out: bool
    scale: float
    faces: Floats


@dataclass(frozen=True)
class Photo:
    path: Path
    source: str
    held_out: bool
    scale: float  # of the pixels and the faces, to the file's
    faces: Floats  # (n, COLUMNS)
    luma: Bytes  # (height, width)
    chroma: Bytes  # (height, width, 2) at every `CHROMA_STEP` pixels


def read_corpus(data: Path, sources: Mapping[str, Source], cache: Path) -> list[Photo]:
    """`data` has a folder for each source. The pixels are kept in `cache`."""
    listed = [entry for name, source in sources.items() for entry in entries(data / name, source)]
    pixels, sizes = cache / "pixels.bin", cache / "sizes.npy"
    if not sizes.exists() or len(np.load(sizes)) != len(listed):
        with pixels.open("wb") as file:
            np.save(sizes, [write_planes(shrunk(entry.path, entry.scale), file) for entry in listed])
    return map_photos(listed, np.load(sizes).tolist(), pixels)


def shrunk(path: Path, scale: float) -> Any:
    picture: Any = cv2.imread(str(path))
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def write_planes(picture: Any, file: BinaryIO) -> tuple[int, int]:
    """Returns the height and the width."""
    planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YCrCb)
    height, width = planes.shape[:2]
    small = cv2.resize(planes, _chroma_size(height, width)[::-1], interpolation=cv2.INTER_LINEAR)
    file.write(planes[..., 0].tobytes() + small[..., [2, 1]].tobytes())
    return height, width


def map_photos(listed: Sequence[Entry], sizes: Sequence[tuple[int, int]], pixels: Path) -> list[Photo]:
    stored, photos, start = np.asarray(np.memmap(pixels, np.uint8, "r")), [], 0
    for entry, (height, width) in zip(listed, sizes, strict=True):
        planes = []
        for shape in (height, width), (*_chroma_size(height, width), 2):
            planes.append(stored[start : start + math.prod(shape)].reshape(shape))
            start += math.prod(shape)
        photos.append(Photo(*entry, *planes))
    return photos


def _chroma_size(height: int, width: int) -> tuple[int, int]:
    return -(-height // CHROMA_STEP), -(-width // CHROMA_STEP)


def entries(folder: Path, source: Source) -> Iterator[Entry]:
    rows = defaultdict(list)
    if (folder / "faces.csv").exists():
        with (folder / "faces.csv").open(newline="") as file:
            for row in csv.DictReader(file):
                rows[row["file"]].append(row)
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.suffix.lower() not in (".jpg", ".jpeg", ".png") or (source.portraits and not rows[name]):
            continue
        faces = np.array([_face(row) for row in rows[name]], np.float32).reshape(-1, COLUMNS)
        if source.portraits:
            faces[faces[:, HEIGHT].argmax(), QUALITY] = 1
        elif not source.faces:
            faces[:, QUALITY] = UNKNOWN
        group = next((row["person"] for row in rows[name] if row.get("person")), name)
        heights = faces[faces[:, QUALITY] > 0.1, HEIGHT]
        kept = KEPT_HEIGHTS[zlib.crc32(name.encode()) % len(KEPT_HEIGHTS)]
        scale = float(np.clip(kept / heights.min() if len(heights) else WITHOUT_FACES, *source.scales))
        faces[:, : HEIGHT + 1] *= scale
        faces[:, LANDMARKS] *= scale
        held_out = zlib.crc32(group.encode()) % 1000 < 1000 * HELD_OUT_SHARE
        yield Entry(path, folder.name, held_out, scale, faces)


def _face(row: dict[str, str]) -> list[float]:
    def number(column: str) -> float:
        return float(row.get(column) or math.nan)

    x, y, width, height = map(number, ("x", "y", "width", "height"))
    if "mask" in row:
        y, height, quality = y - FOREHEAD * height, (1 + FOREHEAD) * height, 1 - 0.2 * number("ignore")
    elif "score" in row:
        quality = min(max((number("score") - DOUBTED) / (TRUSTED - DOUBTED), 0), 1)
    else:
        quality = UNKNOWN if number("ignore") == 1 else 1
    landmarks = [number(column) for column in LANDMARK_COLUMNS]
    eye1, eye2, _, mouth1, mouth2 = map(complex, landmarks[::2], landmarks[1::2])
    # The lines of the eyes and the mouth vanish in profile, where the one from the eyes to the mouth holds.
    across = eye2 - eye1 + mouth2 - mouth1 - 1j * (mouth1 + mouth2 - eye1 - eye2)
    roll = math.atan2(across.imag, across.real) if across.real > 0 else 0.0
    centre = x + width / 2, y + height / 2
    return [*centre, width, height, number("yaw"), roll, quality, number("pitch"), *landmarks]
