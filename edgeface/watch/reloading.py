"""Model files that may be replaced while the service runs."""

import logging
import threading
import time
from pathlib import Path

from edgeface.errors import EdgefaceError
from edgeface.gallery import Gallery
from edgeface.watch.pace import Pace

log = logging.getLogger(__name__)


class GalleryFile:
    """A gallery that follows its file. Threads may share it. An `optional` one may have no file."""

    def __init__(self, path: Path, threads: int = 1, optional: bool = False) -> None:
        self._path, self._threads, self._optional = path, threads, optional
        self._lock = threading.Lock()
        self._polls = Pace(1)
        self._stamp: tuple[int, ...] | None = None
        self.current: Gallery | None = None
        if optional:
            self.refresh()
        else:
            self._stamp, self.current = self._read_stamp(), Gallery(path, threads=threads)

    @property
    def names(self) -> tuple[str, ...]:
        return () if (gallery := self.current) is None else gallery.names

    def poll(self) -> None:
        """Refresh once a second, unless another thread is at it."""
        if self._polls.admits(time.monotonic()) and not self._lock.locked():
            self.refresh()

    def refresh(self) -> None:
        """Load the gallery again if its file has changed."""
        with self._lock:
            if (stamp := self._read_stamp()) == self._stamp:
                return
            self._stamp = stamp
            try:
                absent = self._optional and stamp is None
                self.current = None if absent else Gallery(self._path, threads=self._threads)
            except (EdgefaceError, OSError) as error:
                log.warning("keeping the gallery in use: %s", error)
            else:
                log.info("loaded the gallery; people in it: %d", len(self.names))

    def _read_stamp(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        # The change time also moves with chown, which is how an unreadable gallery gets mended.
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
