"""A clip's file while it is being recorded."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from edgeface.storage.archive import Archive, Recording
from edgeface.storage.errors import StorageError
from edgeface.storage.files import sync
from edgeface.storage.names import Mention, make_label


class Clip:
    """Write to `path`, then call `finish` or `discard`. A crash leaves what was written as a clip."""

    def __init__(
        self,
        archive: Archive,
        lock: AbstractContextManager[object],
        camera: str,
        time: datetime,
        visit: str,
        track: int | None,
    ) -> None:
        assert archive.files
        self._archive, self._files, self._lock = archive, archive.files, lock
        file = self._files.name("clips", time, make_label(camera, [Mention(track, visit, "")]))
        self._recording, self._size = Recording(file, {visit}), 0
        self.path = self._files.folder / file
        with lock:
            self._files.draft("clips")  # makes the folder
            self._files.make_room(0)
            self.path.touch()
            archive.give_clip(visit, file)
            self._files.growing.add(file)
            archive.recordings.append(self._recording)

    @property
    def cancelled(self) -> bool:
        """Its visits were deleted, or someone in it was forgotten. The file has gone."""
        return self._recording.cancelled

    def add_visit(self, visit: str) -> None:
        """Another visit that has this as its clip."""
        with self._lock:
            if not self.cancelled:
                self._recording.owners.add(visit)
                self._archive.give_clip(visit, self._recording.file)

    def add_bystanders(self, visits: Iterable[str]) -> None:
        """Others who can be seen in it. Those whose visits overlap its own are known already."""
        with self._lock:
            if new := set(visits) - self._recording.bystanders - self._recording.owners:
                self._recording.bystanders |= new
                pairs = [(visit, owner) for visit in new for owner in self._recording.owners]
                self._archive.history.add_companions(pairs)

    def sync(self) -> None:
        """Make what is written so far outlast a power cut, and make room for as much again."""
        with suppress(FileNotFoundError):  # it was cancelled
            sync(self.path)
            if not self._size:
                sync(self.path.parent)
            before, self._size = self._size, self.path.stat().st_size
            with self._lock:
                self._files.make_room(2 * (self._size - before))

    @contextmanager
    def rewrite(self) -> Iterator[Path]:
        """A path for a better copy, which replaces the clip if the block ends without an exception."""
        with self._lock:
            draft = self._recording.draft = self._files.draft("clips")
        try:
            yield draft
            with suppress(FileNotFoundError):  # it was cancelled
                sync(draft)
            with self._lock:
                if not self.cancelled:
                    draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def finish(self) -> None:
        """Keep it, under the names of its visits."""
        file = self._recording.file
        with self._lock:
            if self._recording not in self._archive.recordings:
                return
            try:
                if self.cancelled or not self._archive.has_owner(file):
                    self.discard()
                    return
            except StorageError:
                pass  # without the history nothing shows that it is unwanted
            try:
                self._files.keep(self.path, file)
            except StorageError:
                self.discard()
                raise
            finally:
                self._end()
            self._archive.relabel_clips([file])

    def discard(self) -> None:
        with self._lock:
            if self._recording not in self._archive.recordings:
                return
            self._archive.remove_files([self._recording.file])
            self._end()
            if owners := self._archive.history.with_clips([self._recording.file]):
                self._archive.history.set_file([visit.id for visit in owners], "clip", None)

    def _end(self) -> None:
        self._files.growing.discard(self._recording.file)
        if self._recording in self._archive.recordings:
            self._archive.recordings.remove(self._recording)
