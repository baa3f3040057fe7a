"""Model files that may be replaced while the service runs."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from edgeface.detector import Detector
from edgeface.errors import EdgefaceError
from edgeface.face import Face
from edgeface.gallery import Gallery
from edgeface.watch.pace import Pace

log = logging.getLogger(__name__)

T = TypeVar("T")
POLLS_A_SECOND = 1.0


class _ReloadingFile(ABC, Generic[T]):
    """Threads may share one. A file that cannot be used leaves `current` as it was."""

    kind: str
    current: T

    def __init__(self, path: Path | None) -> None:
        self.problem: str | None = None  # why the file on disk is not the one in use
        self._path = path
        self._lock = threading.Lock()
        self._polls = Pace(POLLS_A_SECOND)
        self._stamp = self._read_stamp()

    def poll(self) -> None:
        """Refresh once a second, unless another thread is at it."""
        if self._polls.admits(time.monotonic()) and not self._lock.locked():
            self.refresh()

    def refresh(self) -> None:
        """Load the file again if it has changed."""
        with self._lock:
            if (stamp := self._read_stamp()) != self._stamp:
                self._stamp = stamp
                if self._reload():
                    log.info("now using %s", self)

    @abstractmethod
    def _load(self) -> T: ...

    def _reload(self) -> bool:
        try:
            self.current, self.problem = self._load(), None
        except (EdgefaceError, OSError) as error:
            self.problem = str(error)
            log.warning("the %s file cannot be used, so watching goes on with %s: %s", self.kind, self, error)
        return self.problem is None

    def _read_stamp(self) -> tuple[int, ...] | None:
        if self._path is None:
            return None
        try:
            status = self._path.stat()
        except OSError:
            return None
        # The change time also moves with chown, which is how an unreadable file gets mended.
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class DetectorFile(_ReloadingFile[Detector]):
    """Without a path, it is the shipped model."""

    kind = "model"

    def __init__(self, path: Path | None = None, threshold: float | None = None, threads: int = 1) -> None:
        super().__init__(path)
        self._threshold, self._threads = threshold, threads
        self.current = self._load()

    def __str__(self) -> str:
        return f"model {self.current.digest}"

    def _load(self) -> Detector:
        detector = Detector(self._path, threshold=self._threshold, threads=self._threads)
        detector.detect(np.zeros((64, 64), np.uint8))  # a graph may load and yet not run
        return detector


class GalleryFile(_ReloadingFile[Gallery | None]):
    """An `optional` one raises nothing, and has no gallery until there is a usable file."""

    kind = "gallery"

    def __init__(self, path: Path, threads: int = 1, optional: bool = False) -> None:
        super().__init__(path)
        self._file, self._threads, self._optional = path, threads, optional
        self.current = None if optional else self._load()
        if optional:
            self._reload()

    def __str__(self) -> str:
        gallery = self.current
        return f"gallery {gallery.digest} (people: {len(gallery.names)})" if gallery else "no gallery"

    @property
    def names(self) -> tuple[str, ...]:
        return () if (gallery := self.current) is None else gallery.names

    def _load(self) -> Gallery | None:
        if self._optional and self._stamp is None:
            return None
        gallery = Gallery(self._file, threads=self._threads)
        gallery.identify(np.zeros((64, 64), np.uint8), [Face((8, 8, 40, 48), 1.0, 0.0)])
        return gallery
