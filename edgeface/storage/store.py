"""What the cameras, the page and the commands ask of a storage folder."""

import logging
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from edgeface.common.arrays import Floats
from edgeface.errors import EdgefaceError
from edgeface.storage import changes, retention
from edgeface.storage.clips import Clip
from edgeface.storage.clock import steady
from edgeface.storage.errors import FolderInUseError, StaleError, StorageError
from edgeface.storage.folder import Folder, set_aside_gallery
from edgeface.storage.history import Visit
from edgeface.storage.names import make_label
from edgeface.storage.pending import Pending, Sighting
from edgeface.storage.people import People, Picture, photo_file
from edgeface.storage.retention import Limits
from edgeface.storage.state import Mark, View

log = logging.getLogger(__name__)

SAMPLE_SWEEPS = 100  # between two looks for old samples, since listing the folder is slow


class GalleryJob(NamedTuple):
    """What the next build of the gallery must do. Doing it twice gives the same gallery."""

    names: dict[str, str | None]  # each one's new name, or None if it is to go
    remove: list[str]  # of those, the ones who go or are enrolled afresh
    rename: dict[str, str]  # and the ones who have no pictures, and are carried over
    pictures_changed: bool
    edits: int
    revision: int


class Store:
    """Threads may share it. Without a folder it keeps the latest visits, and the settings, in memory.

    Without `limits` it deletes nothing by age or size. Methods that write raise StorageError or OSError if
    the folder cannot be written; a visit then waits in memory, and `maintain` tries again.
    """

    def __init__(
        self,
        folder: Path | None,
        limits: Limits | None = None,
        people: Path | None = None,
        command: str = "watch",
    ) -> None:
        self.folder = folder.absolute() if folder else None
        self.people = People((people or self.folder / "people").absolute() if self.folder else None)
        self._folder = Folder(self.folder, self.people, limits, command)
        self._archive, self.history = self._folder.archive, self._folder.history
        self.pictures: Mapping[str, bytes] = self._archive.pictures  # of visits without a stored snapshot
        self.on_change: list[Callable[[changes.Change], None]] = []  # called before a change is made
        self.on_view_changed: list[Callable[[], None]] = []  # and after views or marks may have changed
        self._pending = Pending(self._folder)
        self._folder.before_change = self._before_change
        self._lock = threading.RLock()
        self._is_open = False
        self.failure: str | None = None
        self._announced = self._sweeps = 0
        self._next_sweep = 0.0

    def open(self, spellings: Collection[str] = ()) -> None:
        """Own the folder, and finish what was interrupted. A full or absent disk is only a delay.

        `spellings` are names and cameras that old files may mention. Raises FolderInUseError or SettingError.
        """
        self._is_open, self._folder.spellings = True, list(spellings)
        try:
            self._maintain()
        except FolderInUseError:
            self._is_open = False
            raise
        except (StorageError, OSError):
            log.warning("%s", self.failure)

    def maintain(self) -> None:
        """Call it every second or so. It takes other processes' requests, and deletes what has expired."""
        with suppress(EdgefaceError, OSError):  # it is among the problems
            self._maintain()

    def close(self) -> None:
        with self._lock:
            if self._is_open and self._folder.is_owned:
                self.maintain()
                with suppress(EdgefaceError, OSError), self._writing():
                    self._folder.save_state()
            if self._pending.waiting:
                log.warning("visits that could not be saved: %d", self._pending.waiting)
            self._is_open = False
            self._folder.close()

    def problems(self) -> dict[str, str]:
        return self._folder.problems() | ({"history": self.failure} if self.failure else {})

    def check(self) -> None:
        """Raise what keeps the folder from being written, if anything does."""
        with self._writing():
            pass

    # Visits

    def record(self, sighting: Sighting) -> None:
        """Add a visit or bring it up to date."""
        with self._lock:
            self._pending.add(sighting)
            with self._writing():
                if not self.folder:
                    retention.limit_count(self._archive)
            self._pending.raise_failure()

    def begin_clip(self, camera: str, time: datetime, visit: str, track: int | None) -> Clip:
        with self._writing():
            return Clip(self._archive, self._lock, camera, time, visit, track)

    def save_sample(self, camera: str, time: datetime, number: int, jpeg: bytes) -> None:
        with self._writing():
            assert self._archive.files
            label = f"{make_label(camera, ())}-sample{number}".strip("-")
            self._archive.files.write(
                "samples", file := self._archive.files.name("samples", time, label), jpeg
            )
            self._pending.note_sample(file)

    def set_embedding(self, visit: str, features: str, embedding: Floats | None) -> None:
        with self._writing():
            self.history.set_embedding(visit, features, embedding)

    def path(self, file: str | None) -> Path | None:
        """Where a visit's snapshot or clip is, unless someone has moved it away."""
        return self._archive.files.path(file) if self._archive.files else None

    def is_active(self, visit: str) -> bool:
        return visit in self._archive.active

    def is_recording(self, visit: Visit) -> bool:
        return self._archive.files is not None and visit.clip in self._archive.files.growing

    def delete_visits(self, ids: Collection[str]) -> None:
        """With the pictures that were learned from them."""
        self._make(changes.DeleteVisits(list(ids)))

    # People

    def name_visits(
        self,
        ids: Collection[str],
        name: str | None,
        learned: Mapping[str, bytes] | None = None,
        pictures: Collection[Picture] = (),
        move_pictures: bool = True,
    ) -> None:
        """`learned` has new pictures, by visit. Those learned from them before, and `pictures`, follow."""
        with self._writing():
            present = [visit.id for visit in self.history.get_many(ids) if visit.kind == "face"]
            if ids and not present:
                raise StaleError("The visit has been deleted or marked in the meantime.")
            self.people.check_present(name if learned else None)
            jpegs = {visit: jpeg for visit, jpeg in (learned or {}).items() if visit in present}
            batch, keys = name and os.urandom(6).hex(), [picture.key for picture in pictures]
            self._make(changes.NameVisits(present, name, batch, jpegs, keys, move_pictures))

    def add_picture(self, name: str, jpeg: bytes) -> bool:
        """False if the person has this very picture."""
        with self._writing():
            self.people.check_present(name)
            if any(picture.path.name == photo_file(jpeg) for picture in self.people.pictures(name)):
                return False
            self._make(changes.AddPicture(name, jpeg))
            return True

    def remove_picture(self, name: str, picture: Picture) -> None:
        self._make(changes.RemovePicture(name, picture.key))

    def rename(self, old: str, new: str, enrolled_elsewhere: bool = False) -> None:
        """To a name that is taken, it makes one person of the two."""
        if old != new:
            self.people.check_present(new)
            if self.people.pictures(new):
                self.people.check_present(old)
            self._make(changes.Rename(old, new, enrolled_elsewhere))

    def forget(self, name: str, also: Collection[str] = ()) -> None:
        """Exactly this name. `also` are visits that they made as a stranger."""
        self._make(changes.Forget(name, list(also)))

    @property
    def remarks(self) -> Mapping[str, str]:
        """By `Picture.key`, on those that the last build skipped or doubted."""
        return self._folder.state.value.remarks

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """No other change is made within the block, so what was checked in it still holds."""
        with self._writing():
            yield

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """For an upload. It is on the folder's disk, since /tmp may be memory."""
        assert self.folder
        self.check()
        path = self.folder / f".upload-{os.urandom(6).hex()}"
        try:
            path.touch(0o600)
            yield path
        finally:
            path.unlink(missing_ok=True)

    # The gallery

    @property
    def gallery_edits(self) -> Sequence[tuple[str, str | None]]:
        """Names that the gallery still has, each with its new name, or None if it is to go."""
        return self._folder.state.value.gallery_edits

    @property
    def gallery_problem(self) -> str | None:
        return self._folder.state.value.gallery_problem

    def gallery_job(self) -> GalleryJob | None:
        with self._writing():
            state, names, count = self._folder.state.value, dict[str, str | None](), 0
            for old, new in state.gallery_edits:
                if new in names:  # a name that is given away must first be free
                    break
                names = {old: new} | {first: new if last == old else last for first, last in names.items()}
                count += 1
            if not count and not state.gallery_is_behind:
                return None
            rename = {old: new for old, new in names.items() if new and old in state.gallery_carries}
            remove = [old for old in names if old not in rename]
            self._folder.editor.edits_in_hand = count
            return GalleryJob(
                names, remove, rename, state.gallery_is_behind, count, self._folder.editor.revision
            )

    def gallery_built(self, job: GalleryJob, remarks: Mapping[Path, str] | None) -> None:
        """`remarks` are on pictures that were skipped or doubted; None if the gallery needed no building."""
        with self._writing():
            state, current = self._folder.state.value, job.revision == self._folder.editor.revision
            state.gallery_edits, state.gallery_problem = state.gallery_edits[job.edits :], None
            waiting = {old for old, _ in state.gallery_edits}
            state.gallery_carries = [name for name in state.gallery_carries if name in waiting]
            self._folder.editor.edits_in_hand = 0
            state.gallery_is_behind &= not current
            if remarks is not None and current:
                state.remarks = {Picture.at(path).key: remark for path, remark in remarks.items()}
            for name in (*job.remove, *job.rename):
                self.people.tidy(name)  # a build that was under way may have left its cache
            # The history's copy goes first, so that the name is gone once the state's file says so.
            self._folder.mirror_state()
            state.needs_scrub |= bool(job.remove) and not self.history.flush()
            self._folder.save_state()

    def gallery_edited(self, job: GalleryJob) -> None:
        """Only the job's names were changed, so new pictures still wait."""
        self.gallery_built(job._replace(revision=-1), None)

    def gallery_failed(self, problem: str) -> None:
        with self._writing():
            self._folder.state.value.gallery_problem = problem
            self._folder.save_state()

    def rebuild_gallery(self, damaged: Path | None = None) -> None:
        """Ask for a build. A damaged gallery is first moved out of its way."""
        with self._writing():
            self._folder.editor.pictures_change()
            if damaged and self.folder:
                set_aside_gallery(self.folder, damaged)

    # Zones, marks and other settings

    def view(self, camera: str) -> View | None:
        return self._folder.state.value.views.get(camera)

    def set_view(self, camera: str, view: View | None) -> None:
        with self._writing():
            state = self._folder.state.value
            state.views = {key: value for key, value in (state.views | {camera: view}).items() if value}
            self._folder.generation += 1
            self._folder.save_state()

    def marks(self, camera: str | None = None) -> list[Mark]:
        return [mark for mark in self._folder.state.value.marks if camera in (None, mark.camera)]

    def mark_of(self, visit: str) -> Mark | None:
        return next((mark for mark in self.marks() if visit in mark.visits), None)

    def add_mark(self, visit: str, also: Collection[str] = ()) -> Mark:
        """Mark the thing that a visit shows as not a face. `also` are other visits of the same thing."""
        with self._writing():
            if mark := self.mark_of(visit):
                return mark
            faces = [found for found in self.history.get_many([visit, *also]) if found.kind == "face"]
            if not faces or faces[0].id != visit:
                raise StaleError("The visit has been deleted, or has no face.")
            mark = self._archive.mark(faces[0], [other.id for other in faces[1:]])
            self._make(changes.AddMark(mark))
            return mark

    def remove_marks(self, ids: Collection[str]) -> None:
        """Their visits get back their names, and the pictures that were learned from them."""
        self._make(changes.RemoveMarks(list(ids)))

    def setting(self, key: str) -> Any:
        return self._folder.state.value.settings.get(key)

    def set_setting(self, key: str, value: object) -> None:
        """It holds for this run even if it cannot be saved."""
        with self._lock:
            self._folder.state.value.settings[key] = value
            with self._writing():
                self._folder.save_state()

    # Events that wait for the MQTT broker

    def add_unsent(self, camera: str, record: dict[str, Any], picture: bytes | None) -> int:
        """Its number; 0 if it is not kept, since its visit has been deleted."""
        with self._writing():
            return (
                0
                if self.history.deleted([record["id"]])
                else self.history.add_unsent(camera, record, picture)
            )

    def drop_unsent(self, numbers: Collection[int]) -> None:
        with self._writing():
            self.history.drop_unsent(numbers)

    def _make(self, change: changes.Change) -> None:
        with self._writing():
            try:
                self._folder.make(change)
            except StorageError:
                if not self._folder.database.is_damaged:
                    raise
                self._get_in_order()  # it met damage, and is finished from the journal

    def _before_change(self, change: changes.Change) -> None:
        for listener in self.on_change:
            listener(change)
        self._pending.follow(change)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            try:
                self._get_in_order()
                yield
                self._archive.drop_pruned()
            finally:
                if self._announced != self._folder.generation:
                    self._announced = self._folder.generation
                    for listener in self.on_view_changed:
                        listener()

    def _get_in_order(self) -> None:
        if not self._is_open:
            raise StorageError("the storage is closed")
        try:
            if self._folder.is_owned and self._folder.limits and self._archive.files and self.failure:
                self._archive.files.make_room(0)
            try:
                self._catch_up()
            except StorageError:
                if not self._folder.database.is_damaged:
                    raise
                self._catch_up()  # which begins by mending it
        except (EdgefaceError, OSError) as error:
            cause = f"{self.folder}: {error.strerror}" if isinstance(error, OSError) else str(error)
            self.failure = self._folder.database.problem = cause
            raise
        self.failure = None

    def _catch_up(self) -> None:
        self._folder.prepare()
        self._pending.save()
        self._folder.finish_changes()

    def _maintain(self) -> None:
        with self._writing():
            folder, limits = self._folder, self._folder.limits
            if limits and folder.clock.tick():
                folder.save_state()
                if limits.shortest_days and folder.clock.doubt:
                    log.warning("%s", folder.clock.doubt)
            if limits and (correction := self._pending.correction()):
                self._make(correction)
            if steady() < self._next_sweep:
                return
            folder.scrub()
            if limits:
                retention.expire_visits(self._archive, limits, folder.clock.now())
                if self._sweeps % SAMPLE_SWEEPS == 0:
                    retention.expire_samples(self._archive, limits, folder.clock.now())
            folder.save_state()
            self._next_sweep, self._sweeps = steady() + (limits or Limits()).period, self._sweeps + 1
