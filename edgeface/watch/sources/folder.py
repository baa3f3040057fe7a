"""A folder of pictures, played as a film."""

import logging
import re
from pathlib import Path

from edgeface.errors import EdgefaceError, ImageError
from edgeface.images import find_images, load_picture
from edgeface.images.frame import Frame
from edgeface.watch.sources.base import Frames, Source

log = logging.getLogger(__name__)


class Folder(Source):
    live = False

    def __init__(self, path: Path, fps: float, aspect: float | None = None) -> None:
        self.label = str(path)
        self._fps, self._aspect, self._skipped = fps, aspect, 0
        self._files = sorted(find_images([path]), key=_natural_order)
        if not self._files:
            raise ImageError(f"{path}: holds no pictures")

    @property
    def skipped(self) -> int:
        return self._skipped

    def frames(self) -> Frames:
        for index, file in enumerate(self._files):
            try:
                picture = load_picture(file)
            except EdgefaceError as error:
                self._skipped += 1
                log.warning("skipped %s", error)
                continue
            if self._aspect:
                picture = picture.resize((max(1, round(picture.height * self._aspect)), picture.height))
            yield Frame.of(picture, index / self._fps)


def _natural_order(path: Path) -> list[str | int]:
    """frame2 comes before frame10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]
