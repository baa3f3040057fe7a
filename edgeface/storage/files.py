"""Snapshots, clips and samples on disk. A file is known by its relative path, such as "clips/x.mp4"."""

import errno
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from edgeface.common.files import make_folder
from edgeface.storage.errors import NO_SPACE, StorageError
from edgeface.storage.names import has_checksum, make_stem

log = logging.getLogger(__name__)

Kind = Literal["snapshots", "clips", "samples"]
SUFFIXES = {"snapshots": ".jpg", "clips": ".mp4", "samples": ".jpg"}
DRAFT_SUFFIX = ".part"
PRUNE_TO = 0.9  # of the cap, so that the folders are not listed again for every new file
# The disk space that is left free: a share of what these files could have, up to a limit.
RESERVE_SHARE, LARGEST_RESERVE = 0.05, 100_000_000


class Entry(NamedTuple):
    modified: int  # nanoseconds
    file: str
    size: int


class Files:
    """Only files with a valid checksum in their name are touched, so never a copy that someone has renamed.

    The times of modification give their order: each is made later than the last, whatever the clock says.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cap: int | None = None  # bytes
        self.pruned: list[str] = []  # deleted for room; the archive takes them from here
        self.growing: set[str] = set()  # being written, so neither listed nor counted
        self._used = self._latest = 0
        self._futile_at = -1  # free bytes at which deleting files has freed nothing

    def listing(self) -> list[Entry]:
        """Oldest first. It also counts the bytes afresh, since people move files away."""
        entries = sorted(entry for kind in SUFFIXES for entry in self._scan(kind))
        self._used = sum(entry.size for entry in entries)
        self._latest = entries[-1].modified if entries else 0
        return entries

    def path(self, file: str | None) -> Path | None:
        """Where the file is, unless someone has moved it away."""
        return path if file and (path := self.folder / file).is_file() else None

    def name(self, kind: str, time: datetime, label: str) -> str:
        return f"{kind}/{make_stem(time, label)}{SUFFIXES[kind]}"

    def draft(self, kind: Kind) -> Path:
        """A hidden path to write to, and then to pass to `keep`."""
        if not self.folder.is_dir():
            raise StorageError(f"{self.folder} has gone")
        make_folder(self.folder / kind, 0o750)
        return self.folder / kind / f".{make_stem(datetime.now(), os.urandom(4).hex())}{DRAFT_SUFFIX}"

    def write(self, kind: Kind, file: str, data: bytes) -> None:
        """Create or replace the file, atomically."""
        self.make_room(len(data))
        try:
            self._write(kind, file, data)
        except OSError as error:
            if error.errno not in NO_SPACE:
                raise
            self.make_room(len(data), refused=True)  # a quota, or no inodes left
            self._write(kind, file, data)

    def keep(self, source: Path, file: str) -> None:
        """Make a draft, or a file that has stopped growing, a finished file under this name."""
        status, target = source.stat(), self.folder / file
        if self.cap is not None and status.st_size > self.cap:
            raise StorageError(f"a file of {status.st_size / 1e6:.2f} MB is larger than storage.max_mb")
        sync(source)
        if (written := status.st_mtime_ns) <= self._latest:
            written = self._latest + 1_000_000
            os.utime(source, ns=(written, written))
        replaced = target.stat().st_size if target != source and target.exists() else 0
        source.replace(target)
        sync(target.parent)
        self._used, self._latest = self._used + status.st_size - replaced, written
        self.make_room(0, sparing=file)

    def move(self, file: str, target: str) -> bool:
        """Whether the file now has the target's name. It may have got it before a crash."""
        if _is_own(file):
            with suppress(FileNotFoundError):
                (self.folder / file).replace(self.folder / target)
        return (self.folder / target).exists()

    def remove(self, file: str) -> None:
        if _is_own(file):
            with suppress(FileNotFoundError):
                size = 0 if file in self.growing else (self.folder / file).stat().st_size
                (self.folder / file).unlink()
                self._used = max(0, self._used - size)

    def remove_drafts(self) -> None:
        for kind in SUFFIXES:
            for path in (self.folder / kind).glob(f".*{DRAFT_SUFFIX}"):
                if has_checksum(path.stem[1:]):
                    path.unlink(missing_ok=True)
                    log.info("deleted an unfinished file in %s: a crash left it", kind)

    def sync(self) -> None:
        """Make renamings and deletions outlast a power cut."""
        for kind in SUFFIXES:
            with suppress(FileNotFoundError):
                sync(self.folder / kind)

    def make_room(self, size: int, sparing: str | None = None, refused: bool = False) -> None:
        """Delete the oldest files, if they are over the cap or `size` more bytes would leave too few free."""
        if not self._over_cap() and not self._shortage(size, refused):
            return
        entries, free = self.listing(), self._free()
        shortage, over, count = self._shortage(size, refused), self._over_cap(), 0
        excess = max(shortage, over)
        for entry in entries:
            if excess > 0 and entry.file != sparing:
                self.remove(entry.file)
                self.pruned.append(entry.file)
                excess, count = excess - entry.size, count + 1
        if count:
            reason = "the disk is nearly full" if shortage > over else "over storage.max_mb"
            log.info("deleted the oldest files (%d): %s", count, reason)
            if shortage and not refused:
                self._futile_at = free if self._free() == free else -1

    def _write(self, kind: Kind, file: str, data: bytes) -> None:
        draft = self.draft(kind)
        try:
            draft.write_bytes(data)
            self.keep(draft, file)
        finally:
            draft.unlink(missing_ok=True)

    def _over_cap(self) -> float:
        return self._used - PRUNE_TO * self.cap if self.cap is not None and self._used > self.cap else 0

    def _shortage(self, size: int, refused: bool) -> float:
        """The bytes to delete for the disk's sake. The reserve is then doubled, so that this is rare."""
        if refused:
            return max(size, RESERVE_SHARE * self._used)
        free = self._free()
        reserve = min(RESERVE_SHARE * (free + self._used), LARGEST_RESERVE)
        hopeless = size > free + self._used or free == self._futile_at
        return 0 if hopeless or free - size >= reserve else 2 * reserve + size - free

    def _free(self) -> int:
        return shutil.disk_usage(self.folder).free

    def _scan(self, kind: str) -> Iterator[Entry]:
        with suppress(FileNotFoundError), os.scandir(self.folder / kind) as found:
            for entry in found:
                file = f"{kind}/{entry.name}"
                if _is_own(file) and file not in self.growing and entry.is_file(follow_symlinks=False):
                    with suppress(FileNotFoundError):
                        status = entry.stat()
                        yield Entry(status.st_mtime_ns, file, status.st_size)


def sync(path: Path) -> None:
    """Make a file, or the names in a folder, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # network shares cannot do it for a folder
            raise
    finally:
        os.close(descriptor)


def damaged_name(folder: Path, stem: str) -> Path:
    """A free name under which to keep a damaged file."""
    path, number = folder / f"{stem}.damaged", 1
    while path.exists():
        number += 1
        path = folder / f"{stem}.damaged-{number}"
    return path


def damaged_copies(folder: Path) -> list[Path]:
    return sorted(
        path for stem in ("history", "state", "gallery") for path in folder.glob(f"{stem}.damaged*")
    )


def _is_own(file: str) -> bool:
    kind, _, name = file.partition("/")
    stem, _, ending = name.rpartition(".")
    return f".{ending}" == SUFFIXES.get(kind) and "/" not in name and has_checksum(stem)
