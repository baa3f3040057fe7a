"""Finding the face in a snapshot or a photograph, and telling whether it fits a person's others."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from edgeface.app.strangers import Vector
from edgeface.comparison import Comparer
from edgeface.detector import Detector
from edgeface.errors import ImageError
from edgeface.images import load_picture
from edgeface.images.decoding import opened
from edgeface.images.video import is_video
from edgeface.recognition.samples import Sampler
from edgeface.tracking.geometry import Rect
from edgeface.tracking.portrait import encode_jpeg

MOST_PIXELS = 25_000_000  # once decoded: 75 MB, of a Zero 2's 512
LONGEST_SIDE = 1600
PORTRAIT_SIDE = 640
MOST_COMPARED = 12


class Likeness(NamedTuple):
    jpeg: bytes  # head and shoulders, with none of the photograph's metadata
    vector: Vector


class Faces:
    """It reads one picture at a time, which bounds its memory."""

    def __init__(self, detector: Detector, comparer: Comparer) -> None:
        self.comparer = comparer
        self._sampler = Sampler(detector, comparer)
        self._lock = threading.RLock()
        self._vector_of = lru_cache(maxsize=256)(self._read_vector)

    def read(self, path: Path, crop: Sequence[int] | None = None) -> Likeness | str:
        """The one face in the picture, or why there is none to learn from."""
        with self._lock:
            picture = (
                load_reduced(path, LONGEST_SIDE) if crop is None else load_picture(path).crop(Rect(*crop))
            )
            sample = self._sampler.read_picture(picture)
        if isinstance(sample, str):
            return sample
        head = Rect.of(sample.face.box).grown(0.8 * sample.face.box[3]) & Rect(0, 0, *picture.size)
        portrait = picture.crop(head.pixels())
        portrait.thumbnail((PORTRAIT_SIDE, PORTRAIT_SIDE))
        return Likeness(encode_jpeg(portrait), sample.vector)

    def unlike(self, vector: Vector, pictures: Sequence[Path]) -> bool:
        stills = [path for path in pictures if not is_video(path)][-MOST_COMPARED:]
        others = [self._vector_of(path, path.stat().st_mtime_ns) for path in stills]
        return self.comparer.unlike(vector, [other for other in others if other is not None])

    def thumbnail(self, path: Path) -> bytes:
        with self._lock:
            return encode_jpeg(load_reduced(path, 320), quality=85)

    def _read_vector(self, path: Path, _version: int) -> Vector | None:
        with suppress(ImageError):
            if not isinstance(found := self.read(path), str):
                return found.vector
        return None


def load_reduced(path: Path, longest: int) -> Image.Image:
    """Upright and at most so long. A JPEG is never decoded at much more than that."""
    with opened(path) as image:
        image.draft("RGB", (longest // 2, longest // 2))
        if image.width * image.height > MOST_PIXELS:
            raise ImageError(f"over the limit of {MOST_PIXELS // 10**6} megapixels")
        picture = load_picture(image)
    picture.thumbnail((longest, longest))
    return picture
