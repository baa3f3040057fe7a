"""Finding the face in a snapshot or a photograph."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from edgeface.app.photographs import LONGEST_SIDE, MakeRoom, reduced
from edgeface.common.arrays import Floats
from edgeface.comparison import Comparer
from edgeface.detector import Detector
from edgeface.errors import ImageError
from edgeface.images import load_grey, load_picture
from edgeface.images.video import is_video
from edgeface.orientation import rotation_to_upright
from edgeface.recognition.samples import Sampler
from edgeface.storage.history import Box
from edgeface.tracking.geometry import Rect
from edgeface.tracking.portrait import encode_jpeg

PORTRAIT_SIDE = 640
THUMBNAIL_SIDE = 320


class FoundFace(NamedTuple):
    jpeg: bytes  # head and shoulders, upright, with none of the photograph's metadata
    embedding: Floats
    poor: bool  # too poor to learn a name from


class Faces:
    """It reads one picture at a time, which bounds its memory. Where there is no face, it says why."""

    def __init__(self, detector: Callable[[], Detector], comparer: Comparer, make_room: MakeRoom) -> None:
        self.comparer = comparer
        self._detector, self._make_room = detector, make_room
        self._lock = threading.RLock()
        self._embedding_of = lru_cache(maxsize=256)(self._read_embedding)

    def in_snapshot(self, path: Path, crop: Box | None) -> FoundFace | str:
        if crop is None:
            return self.in_photograph(path)
        with self._lock:
            return self._find(load_picture(path).crop(crop))

    def in_photograph(self, path: Path) -> FoundFace | str:
        with self._lock, reduced(path, LONGEST_SIDE, self._make_room) as picture:
            return self._find(picture)

    def embedding(self, path: Path) -> Floats | None:
        """Of one of a person's pictures, if it can be learned from."""
        with suppress(OSError):
            return None if is_video(path) else self._embedding_of(path, path.stat().st_mtime_ns)
        return None

    def thumbnail(self, path: Path) -> bytes:
        with self._lock, reduced(path, THUMBNAIL_SIDE, self._make_room) as picture:
            return encode_jpeg(picture, quality=85)

    def _find(self, picture: Image.Image) -> FoundFace | str:
        detector = self._detector()
        # The sampler would turn it too, but then its box would not be one of this picture.
        if degrees := rotation_to_upright(
            detector, picture.convert("L"), detector.detect(load_grey(picture))
        ):
            picture = picture.rotate(degrees, expand=True)
        sample = Sampler(detector, self.comparer, keep_poor=True).read_picture(picture)
        if isinstance(sample, str):
            return sample
        head = Rect.of(sample.face.box).grown(0.8 * sample.face.box[3]) & Rect(0, 0, *picture.size)
        portrait = picture.crop(head.pixels())
        portrait.thumbnail((PORTRAIT_SIDE, PORTRAIT_SIDE))
        return FoundFace(encode_jpeg(portrait), sample.vector, sample.poor)

    def _read_embedding(self, path: Path, _version: int) -> Floats | None:
        with suppress(ImageError):
            if not isinstance(found := self.in_photograph(path), str) and not found.poor:
                return found.embedding
        return None
