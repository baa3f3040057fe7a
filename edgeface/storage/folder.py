"""Opening a storage folder, and getting it back into order after a crash, damage or a full disk."""

import errno
import logging
import shutil
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from edgeface.errors import DataError
from edgeface.storage import database
from edgeface.storage.archive import Archive
from edgeface.storage.changes import Change, DeleteVisits, Forget, Journal
from edgeface.storage.clock import Clock
from edgeface.storage.database import Database
from edgeface.storage.editing import Editor
from edgeface.storage.errors import NO_SPACE, StorageError
from edgeface.storage.files import Files, damaged_copies, damaged_name
from edgeface.storage.history import History
from edgeface.storage.intake import take_in
from edgeface.storage.names import slugify
from edgeface.storage.ownership import Ownership, identity
from edgeface.storage.people import People
from edgeface.storage.retention import Limits, choose_cap
from edgeface.storage.state import StateFile, read_state, state_from

log = logging.getLogger(__name__)

PASSING = (*NO_SPACE, errno.EIO)  # failures after which a change is tried again


class Folder:
    """The parts of a store, and whether they are in order. The store's lock guards it."""

    def __init__(self, path: Path | None, people: People, limits: Limits | None, command: str) -> None:
        self.path, self.people, self.limits = path, people, limits
        self.database, self.state = Database(path), StateFile(path)
        self.history = History(self.database)
        self.archive = Archive(self.history, Files(path) if path else None, self.state)
        self.editor = Editor(self.archive, people)
        self.clock = Clock(self.state.value.clock)
        self.spellings: list[str] = []  # names and cameras that are known from elsewhere
        self.before_change: Callable[[Change], None] = lambda change: None
        self.notes: dict[str, str] = {}  # what has gone wrong in this run, for the health check
        self.generation = 0  # counts the times that the views or marks may have changed
        self._journal = Journal(path) if path else None
        self._ownership = Ownership(path, command) if path else None
        self._has_state = self._in_order = False
        self._mirrored: bytes | None = None
        self._identity: tuple[int, int] | None = None  # of the history's file

    @property
    def is_owned(self) -> bool:
        return self._ownership is None or self._ownership.is_held

    def prepare(self) -> None:
        """Own the folder and open its history, again if either was lost or damaged."""
        if self._ownership and not self._ownership.is_held:
            self.close()
            self._ownership.acquire()
            self._enter()
        same_file = self.database.path is None or identity(self.database.path) == self._identity
        if self._in_order and self.database.is_open and same_file:
            return
        self._in_order = False
        self._open_history()
        self._in_order = True

    def make(self, change: Change) -> None:
        """Write the change down, and do it. Those before it must be finished."""
        try:
            entry = self._journal.add(change) if self._journal else None
        except OSError as error:
            if error.errno not in NO_SPACE or not isinstance(change, Forget | DeleteVisits):
                raise
            entry = None  # deleting is the way to make room
        self._carry_out(change, entry)

    def finish_changes(self) -> None:
        """Those that were cut short, and those that another process has asked for."""
        for entry in self._journal.entries() if self._journal else ():
            assert self._journal
            try:
                self._carry_out(self._journal.read(entry), entry)
            except (OSError, msgspec.DecodeError) as error:
                if isinstance(error, OSError) and error.errno in PASSING:
                    raise
                self._journal.remove(entry)
                self.notes["changes"] = f"a change was given up: {getattr(error, 'strerror', None) or error}"
                log.warning("%s", self.notes["changes"])

    def save_state(self) -> None:
        self.state.save()
        self.mirror_state()

    def mirror_state(self) -> None:
        if (copy := self.state.copy()) != self._mirrored:
            self.history.set_setting("state", copy.decode())
            self._mirrored = copy

    def scrub(self) -> None:
        """After someone was forgotten. It is tried again for as long as the state says that it is needed."""
        if self.state.value.needs_scrub:
            with suppress(StorageError):
                self.save_state()
                self.history.scrub()
                self.state.value.needs_scrub = False
                self.save_state()

    def problems(self) -> dict[str, str]:
        found = dict(self.notes)
        if self.limits and self.limits.shortest_days and (doubt := self.clock.doubt):
            found["clock"] = doubt
        if self.state.value.needs_scrub:
            found["forget"] = "the history may still hold a forgotten name; it is cleared as soon as possible"
        if copies := [path.name for path in damaged_copies(self.path)] if self.path else []:
            found["damage"] = (
                f"damaged files were set aside and rebuilt: {', '.join(copies)}. "
                "Delete them once you have checked that nothing is missing"
            )
        return found

    def close(self) -> None:
        self._in_order = False
        self.database.close()
        if self._ownership:
            self._ownership.release()

    def _carry_out(self, change: Change, entry: Path | None) -> None:
        self.before_change(change)
        try:
            self.editor.apply(change)
        except OSError as error:
            if entry and self._journal and error.errno not in PASSING:
                self._journal.remove(entry)  # it would hold up every later change
            raise
        finally:
            self.generation += 1
        self.save_state()
        self.history.flush()
        if self.archive.files:
            self.archive.files.sync()
        self.scrub()
        if entry and self._journal:
            self._journal.remove(entry)

    def _enter(self) -> None:
        """What needs no history, so that zones and limits hold even if that cannot be opened."""
        files = self.archive.files
        assert self.path
        assert files
        self._has_state, self._mirrored = self.state.load(), None
        if not self._has_state:
            with suppress(StorageError), closing(History(stored := Database(self.path))) as history:
                stored.open_read_only()
                self._import_state(history)
        self.generation += 1
        files.remove_drafts()
        for pattern in (".edgeface-*.part", "changes/.edgeface-*.part", ".upload-*"):
            for draft in self.path.glob(pattern):
                draft.unlink(missing_ok=True)
        with suppress(OSError):  # the user's own folder of people may be read-only
            self.people.recover()
        self._set_cap(files)

    def _import_state(self, history: History) -> None:
        imported = self.state.value = state_from(history.settings())
        covered = {visit for mark in imported.marks for visit in mark.visits}
        reader = Archive(history, self.archive.files, self.state)
        marked = [visit for visit in history.find(kind="not-a-face") if visit.id not in covered]
        imported.marks = imported.marks + [reader.mark(visit, ()) for visit in reversed(marked)]

    def _set_cap(self, files: Files) -> None:
        used = sum(entry.size for entry in files.listing())
        self.notes.pop("max_mb", None)
        if self.limits:
            files.cap = choose_cap(self.limits, self.state.value, used)
            if files.cap is None:
                self.notes["max_mb"] = (
                    f"the folder holds {used / 1e6:.0f} MB, more than the default limit, so none is applied. "
                    "Set storage.max_mb"
                )
                log.warning("%s", self.notes["max_mb"])

    def _open_history(self) -> None:
        path, files = self.database.path, self.archive.files
        was_lost = path is not None and (path.stat().st_size == 0 if path.exists() else self._has_state)
        self.database.open()
        self._identity, self._mirrored = identity(path) if path else None, None
        if files:
            if not self._has_state:
                self._import_state(self.history)
                self._set_cap(files)
                self.generation += 1
            self._recover(files)
            if was_lost and self.history.find(limit=1):
                self.notes["rebuilt"] = (
                    "the history was empty or missing, and is rebuilt from the files' names"
                )
                log.warning("%s", self.notes["rebuilt"])
        self.clock = Clock(self.state.value.clock)
        if self.limits:
            self.clock.tick()
        self.save_state()
        self._has_state = True

    def _recover(self, files: Files) -> None:
        known, history = self.state.value, self.history
        if not self._has_state:  # the first time, so the folder's age is in its contents
            times = [entry.modified / 1e9 for entry in files.listing()[-1:]]
            times += [visit.start for visit in history.find(limit=1)]
            known.clock.trusted = max(filter(None, (known.clock.trusted, *times)), default=None)
            if self.people.folder and (note := self.people.folder / ".gallery-is-behind").exists():
                known.gallery_is_behind = True
                note.unlink()
        spellings = [*self.spellings, *self.people.names()]
        if unwanted := take_in(history, files, known.slugs, spellings):
            self.archive.remove_files(unwanted)
            log.info("deleted files (%d): their visits were deleted while they were written", len(unwanted))
        history.drop_orphans()
        # Where two names look alike in a file's name, the one that is written in full keeps that spelling.
        for name in sorted(history.names(), key=lambda name: slugify(name).replace("-", " ") != name):
            if name not in known.slugs and self.state.slug(name) != slugify(name):
                self.archive.relabel([visit.id for visit in history.find(name)])
        for mark in known.marks:
            for visit in history.get_many(mark.visits):
                if visit.kind == "face" and visit.name is None:
                    history.hide(visit, None)


def read_history(folder: Path, spellings: Iterable[str] = ()) -> History:
    """For a process that does not own the folder. It changes nothing."""
    stored = Database(folder)
    if (folder / database.FILE).exists() and (folder / database.FILE).stat().st_size:
        stored.open_read_only()
        return History(stored)
    if not any((folder / part).is_dir() for part in ("snapshots", "clips")):
        raise DataError(f"{folder}: no history here; give the folder of `watch --save` or storage.folder")
    memory = Database(None)  # version 0.1.0 kept only files
    memory.open()
    slugs = {}
    with suppress(msgspec.DecodeError):
        slugs = known.slugs if (known := read_state(folder)) else {}
    take_in(history := History(memory), Files(folder), slugs, spellings)
    return history


def set_aside_gallery(folder: Path, gallery: Path) -> None:
    kept = damaged_name(folder, "gallery")
    shutil.move(gallery, kept)
    log.warning("%s is damaged. It is kept as %s, and built again from the people's pictures", gallery, kept)
