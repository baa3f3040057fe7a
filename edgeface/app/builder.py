"""Keeping the gallery in step with the people's folder.

Pictures that the app made are small, and are enrolled in a thread, which takes the least memory. What may
take long or fail is left to a process of its own, `worker`, if there is room for one.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from edgeface.app.photographs import NO_ROOM
from edgeface.common.memory import free_memory, trim_heaps
from edgeface.comparison import Comparer
from edgeface.detector import Detector
from edgeface.errors import DataError, EdgefaceError, ModelError
from edgeface.runtime.onnxfile import outline
from edgeface.storage import Picture, StorageError, Store
from edgeface.storage.store import GalleryJob
from edgeface.watch.config import Config
from edgeface.watch.reloading import GalleryFile

log = logging.getLogger(__name__)

QUIET_SECONDS = 1.5  # after a large photograph, since they come in runs
RETRY_SECONDS = 600.0  # after a failure, unless something changes sooner
STOPPING = "edgeface is stopping"
WORKER_BYTES = 300e6  # with less free, a second Python would take the room that large pictures need
NETWORK_BYTES = 130e6, 30  # the worker's with a user's network, and more for each byte of its file


class Models(NamedTuple):
    """The service's."""

    detector: Callable[[], Detector]
    comparer: Comparer


class Builder:
    """The store knows what the gallery still needs, so a restart takes the work up."""

    def __init__(
        self,
        config: Config,
        store: Store,
        gallery: GalleryFile,
        models: Models | None = None,
    ) -> None:
        """Without the service's `models`, every build is left to the worker."""
        self._store, self._gallery, self._models = store, gallery, models
        self._path, self._detection = config.gallery_path, config.detection
        # A gallery that was only given to `watch` is not ours to fill, though a name must still leave it.
        self._is_ours = config.page is not None or config.detection.gallery is None
        self._building = threading.RLock()
        # Whoever waits for `_room` holds `_queue`, so that a build cannot take it back at once.
        self._room, self._queue = threading.RLock(), threading.RLock()
        self._thread: threading.Thread | None = None
        self._worker: subprocess.Popen[str] | None = None
        self._quiet_until = self._retry_at = 0.0
        self._inspected = self._from_scratch = self._closed = False

    @property
    def problem(self) -> str | None:
        """Why the last build failed."""
        return self._store.gallery_problem

    @property
    def too_large(self) -> int:
        """How many pictures and videos the last build had no memory for."""
        return sum(NO_ROOM in remark for remark in self._store.remarks.values())

    def poll(self) -> None:
        """Call it every second or so. It builds in the background if there is need."""
        if time.monotonic() < self._quiet_until or (self._thread and self._thread.is_alive()):
            return
        with suppress(EdgefaceError, OSError):  # the store reports a folder that fails
            self._inspect()
            job = self._store.gallery_job()
            due = self.problem is None or time.monotonic() >= self._retry_at
            if job and due and (job.edits or self._is_ours):
                self._thread = threading.Thread(target=self._build_quietly, name="gallery", daemon=True)
                self._thread.start()

    def build(self) -> None:
        """Bring the gallery up to date now. A failure leaves it as it was, and raises DataError."""
        with self._building:
            while job := self._store.gallery_job():
                self._gallery.refresh()
                listed = {*job.remove, *job.rename} & set(self._gallery.names)
                needed = listed or self._gallery.problem or (job.pictures_changed and self._is_ours)
                remarks = self._enrol(job) if needed else None
                self._gallery.refresh()
                trim_heaps()
                self._store.gallery_built(job, remarks)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No build in this process reads or writes within the block, which may therefore have its memory."""
        with self._queue, self._room:
            try:
                yield
            finally:
                self._quiet_until = time.monotonic() + QUIET_SECONDS

    def close(self) -> None:
        self._closed = True
        if worker := self._worker:
            worker.kill()
        if self._thread:
            self._thread.join()

    def _inspect(self) -> None:
        """Once: build again a gallery that is missing, damaged, outdated or older than some pictures."""
        if self._inspected or not self._is_ours:
            return
        self._store.check()
        self._inspected = True
        if albums := self._store.people.albums():
            self._set_aside_if_damaged()
            if not self._is_current([picture for album in albums.values() for picture in album]):
                self._from_scratch = True
                self._store.rebuild_gallery()

    def _is_current(self, pictures: list[Picture]) -> bool:
        from edgeface.recognition.household import is_outdated

        try:
            built = self._path.stat().st_ctime
            # A folder that was moved or linked here is newer than its pictures.
            added = (path for p in pictures if not p.is_ours for path in (p.path, self._album_of(p)))
            return not (
                any(path.lstat().st_ctime > built for path in added)
                or is_outdated(self._path, self._detection.features)
            )
        except (ModelError, OSError):  # if the user's network cannot be read, the build will report it
            return False

    def _album_of(self, picture: Picture) -> Path:
        return next(parent for parent in picture.path.parents if parent.parent == self._store.people.folder)

    def _set_aside_if_damaged(self) -> None:
        if is_damaged(self._path):
            self._store.rebuild_gallery(damaged=self._path)

    def _build_quietly(self) -> None:
        with suppress(StorageError, OSError):
            try:
                self.build()
            except DataError:
                if not self._closed:  # the cause may hold names, which the log must not
                    log.warning("the gallery is not rebuilt; the page and /health say why")

    def _enrol(self, job: GalleryJob) -> dict[Path, str] | None:
        if self._is_ours:
            self._set_aside_if_damaged()
        trim_heaps()
        report = self._report(job)
        self._from_scratch = False
        trim_heaps()
        if problem := report.get("error"):
            if self._closed:
                raise DataError(problem)
            if self._edit_names(job):
                if not job.pictures_changed:
                    return None
                self._store.gallery_edited(job)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            self._store.gallery_failed(problem)
            raise DataError(problem)
        return {Path(file): remark for file, remark in report["remarks"].items()}

    def _report(self, job: GalleryJob) -> dict[str, Any]:
        free, network = free_memory(), self._detection.features
        order = {
            "folder": self._store.people.folder,
            "gallery": self._path,
            "model": self._detection.model,
            "features": network,
            "remove": job.remove,
            "rename": job.rename,
            "room": free,
        }
        if network:
            size = network.stat().st_size if network.is_file() else 0
            if (needed := NETWORK_BYTES[0] + NETWORK_BYTES[1] * size) > free:
                return {
                    "error": f"detection.features needs about {needed / 1e6:.0f} MB of memory to enrol, and "
                    f"{max(free, 0) / 1e6:.0f} MB is free; leave it out, or enrol on another machine"
                }
        elif self._models and (free < WORKER_BYTES or self._is_light()):
            from edgeface.app.worker import enrol

            with self._room:
                report = enrol(order, self._models.detector(), self._models.comparer, self._give_way)
                self._gallery.refresh()
            return report
        return self._run(json.dumps(order, default=str))

    def _give_way(self) -> None:
        """An album may take a Pi an hour, and the page must show and take photographs meanwhile."""
        if self._closed:
            raise DataError(STOPPING)
        self._room.release()
        with self._queue:
            self._room.acquire()

    def _is_light(self) -> bool:
        pictures = (picture for album in self._store.people.albums().values() for picture in album)
        return not self._from_scratch and all(picture.is_ours for picture in pictures)

    def _edit_names(self, job: GalleryJob) -> bool:
        """Renaming and forgetting need no pictures, so they go through although a build cannot."""
        if not job.edits or self._gallery.problem:
            return False
        from edgeface.recognition.household import edit

        known, rename = self._gallery.names, dict[str, str]()
        for old, new in job.names.items():
            if new and old in known and new not in (*known, *rename.values()):
                rename[old] = new
        with suppress(
            EdgefaceError, OSError
        ):  # the name then stays listed, and the build's failure is reported
            if job.names.keys() & known:
                edit(self._path, job.names.keys() - rename.keys(), rename)
            self._gallery.refresh()
            return True
        return False

    def _run(self, order: str) -> dict[str, Any]:
        try:
            with _start_worker() as self._worker:
                if self._closed:
                    return {"error": STOPPING}
                print(order, file=self._worker.stdin, flush=True)
                assert self._worker.stdout
                report: dict[str, Any] = json.loads(self._worker.stdout.readline())
        except (OSError, ValueError):
            return {"error": "enrolment ended early; memory may have run out"}
        return report


def is_damaged(gallery: Path) -> bool:
    """Empty, cut or overwritten. A whole file of the wrong kind or format is not."""
    try:
        return gallery.suffix == ".onnx" and not outline(gallery.read_bytes()).has_graph
    except ValueError:
        return True
    except OSError:
        return False


def _start_worker() -> "subprocess.Popen[str]":
    # It must be this very edgeface, wherever that was imported from.
    path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "edgeface.app.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "MALLOC_MMAP_THRESHOLD_": "65536"},
        process_group=0,  # out of reach of Ctrl-C; it ends when its input does
    )
