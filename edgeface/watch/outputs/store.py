"""The folder of snapshots, clips and samples. Its oldest files make way, under a cap and on a full disk."""

import errno
import os
import shutil
import threading
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from edgeface.common.files import make_folder
from edgeface.errors import SettingError
from edgeface.tracking.settings import ONLY_CAMERA
from edgeface.watch.outputs.base import OutputError

SUFFIXES = {"snapshots": ".jpg", "clips": ".mp4", "samples": ".jpg"}
UNFINISHED = ".part"
MAX_LABEL_BYTES = 160
PRUNE_TO = 0.9  # of the cap, so that the folders are not listed again for every new file
# The disk space that is left free: a share of what these files could have, up to a limit.
RESERVE_SHARE, LARGEST_RESERVE = 0.05, 100_000_000
NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class Store:
    """A file is edgeface's own if its name ends in a checksum of the rest of the name.

    No other file has one, nor does a copy that someone has renamed, and no index can get lost. The files'
    times of modification give their order: each is made later than the last, whatever the clock says.
    Threads may share a store.
    """

    def __init__(self, folder: Path, max_mb: float) -> None:
        self.folder = folder.absolute()
        self.on_pruned: list[Callable[[list[Path]], None]] = []  # called in the thread that needed the room
        self._cap = round(max_mb * 1e6)
        self._used: int | None = None
        self._latest = 0  # the newest file's time, in nanoseconds
        self._futile_at = -1  # free bytes at which deleting files has freed nothing
        self._open: set[Path] = set()
        self._lock = threading.Lock()
        try:
            make_folder(self.folder, 0o750)
        except OSError as error:
            if error.errno in NO_SPACE:
                return  # each file that cannot be saved is reported
            raise SettingError(f"storage.folder: {folder}: {error.strerror}") from None
        if not os.access(self.folder, os.W_OK):
            raise SettingError(f"storage.folder: {folder}: this user cannot write there")

    def save(self, kind: str, time: datetime, label: str, data: bytes, replacing: Path | None = None) -> Path:
        def write() -> Path:
            with self.draft(kind, time) as draft:
                draft.write_bytes(data)
                return self.keep(draft, time, label, replacing)

        self.make_room(len(data))
        try:
            return write()
        except OSError as error:
            if error.errno not in NO_SPACE:
                raise
        self.make_room(len(data), refused=True)  # a quota, or no inodes left
        return write()

    @contextmanager
    def draft(self, kind: str, time: datetime, label: str | None = None) -> Iterator[Path]:
        """A path to write to and pass to `keep`, without which it is deleted.

        With a label it has an ordinary name, for a file that is of use even if a crash cuts it short.
        """
        for folder in (self.folder, self.folder / kind):
            make_folder(folder, 0o750)
        hidden = f".{_signed(time, os.urandom(4).hex())}{UNFINISHED}"
        path = self.folder / kind / (hidden if label is None else _signed(time, label) + SUFFIXES[kind])
        self._open.add(path)
        try:
            yield path
        finally:
            if path in self._open:
                self._open.discard(path)
                path.unlink(missing_ok=True)

    def keep(self, draft: Path, time: datetime, label: str, replacing: Path | None = None) -> Path:
        size = draft.stat().st_size
        if size > self._cap:
            raise OutputError(f"a file of {size / 1e6:.2f} MB is larger than storage.max_mb")
        sync(draft)
        path = draft.with_name(_signed(time, label) + SUFFIXES[draft.parent.name])
        with self._lock:
            used = self._in_use() + size
            if replacing is not None and replacing not in self._open:
                with suppress(FileNotFoundError):
                    used -= replacing.stat().st_size
            if (written := draft.stat().st_mtime_ns) < self._latest:
                written = self._latest + 1_000_000
                os.utime(draft, ns=(written, written))
            draft.replace(path)
            self._open -= {draft, path}
            if replacing is not None and replacing != path:
                replacing.unlink(missing_ok=True)
            self._used, self._latest = used, written
        sync(path.parent)
        self.make_room(0, sparing=path)
        return path

    def make_room(self, size: int, sparing: Path | None = None, refused: bool = False) -> None:
        """Delete the oldest files, if they are over the cap or `size` more bytes would leave too few free."""
        with self._lock:
            used = self._in_use()
            if used <= self._cap and not self._shortage(size, used, refused):
                return
            files = self._count()  # afresh, since people move files away
            used, free = self._in_use(), self._free()
            shortage = self._shortage(size, used, refused)
            excess = max(shortage, used - PRUNE_TO * self._cap if used > self._cap else 0)
            pruned = []
            for _, name, length in files:
                if excess > 0 and (path := Path(name)) != sparing:
                    path.unlink(missing_ok=True)
                    pruned.append(path)
                    excess, used = excess - length, used - length
            self._used = used
            if shortage and pruned and not refused:
                self._futile_at = free if self._free() == free else -1
        for listener in self.on_pruned if pruned else ():
            listener(pruned)

    def files(self) -> Iterator[Path]:
        """Its own files, oldest first, without those that are still being written."""
        return (Path(name) for _, name, _ in sorted(self._own_files()) if not name.endswith(UNFINISHED))

    def remove(self, path: Path) -> None:
        """Delete a file, if it is one of its own."""
        if self._owns(path):
            with self._lock, suppress(FileNotFoundError):
                size = path.stat().st_size
                path.unlink()
                self._used = self._used and max(0, self._used - size)

    def relabel(self, path: Path, label: str) -> Path:
        """Rename one of its own files, which keeps its time and its place in the order."""
        if not self._owns(path):
            return path
        with self._lock:
            return path.replace(path.with_name(_signed(parse_name(path)[0], label) + path.suffix))

    def _owns(self, path: Path) -> bool:
        return path.parent.parent == self.folder and _is_own(path.name, SUFFIXES.get(path.parent.name, ""))

    def _shortage(self, size: int, used: int, refused: bool) -> float:
        """The bytes to delete for the disk's sake. The reserve is then doubled, so that this is rare."""
        if refused:
            return max(size, RESERVE_SHARE * used)
        free = self._free()
        reserve = min(RESERVE_SHARE * (free + used), LARGEST_RESERVE)
        hopeless = size > free + used or free == self._futile_at
        return 0 if hopeless or free - size >= reserve else 2 * reserve + size - free

    def _free(self) -> int:
        return shutil.disk_usage(next(p for p in (self.folder, *self.folder.parents) if p.exists())).free

    def _in_use(self) -> int:
        if self._used is None:
            self._count()
        return self._used or 0

    def _count(self) -> list[tuple[int, str, int]]:
        files = sorted(self._own_files())
        self._used = sum(size for _, _, size in files)
        self._latest = files[-1][0] if files else 0
        return files

    def _own_files(self) -> Iterator[tuple[int, str, int]]:
        in_progress = set(map(str, self._open.copy()))
        return (file for file in _listing(self.folder) if file[1] not in in_progress)


def own_files(folder: Path) -> list[Path]:
    """The files that a store has left in a folder, which need not be writable."""
    return [Path(name) for _, name, _ in sorted(_listing(folder)) if not name.endswith(UNFINISHED)]


def _listing(folder: Path) -> Iterator[tuple[int, str, int]]:
    for kind, suffix in SUFFIXES.items():
        with suppress(FileNotFoundError), os.scandir(folder / kind) as entries:
            for entry in entries:
                if _is_own(entry.name, suffix) and entry.is_file(follow_symlinks=False):
                    with suppress(FileNotFoundError):
                        status = entry.stat()
                        yield status.st_mtime_ns, entry.path, status.st_size


def make_label(camera: str, visits: Iterable[tuple[int | None, str | None, str | None]]) -> str:
    """From each visit's number (None for mere motion), id and name."""
    words = [] if camera == ONLY_CAMERA else [camera]
    for number, visit, name in visits:
        words += ["motion" if number is None else f"visit{number}", visit or "", name or ""]
    return " ".join(filter(None, words))


def parse_name(path: Path) -> tuple[datetime, str]:
    """The local time and the label in the name of one of the store's files."""
    time, _, label = path.stem.rpartition("_")[0].partition("_")
    return datetime.strptime(time, "%Y%m%d-%H%M%S-%f"), label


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


def _signed(time: datetime, label: str) -> str:
    """A file name without its suffix. Of the label, only letters, digits and their accents are kept."""
    plain = "".join(c if unicodedata.category(c)[0] in "LMN" else "-" for c in label)
    plain = plain.encode()[:MAX_LABEL_BYTES].decode(errors="ignore").strip("-")
    stem = f"{time:%Y%m%d-%H%M%S}-{time.microsecond // 1000:03d}_{plain}"
    return f"{stem}_{_checksum(stem)}"


def _is_own(name: str, suffix: str) -> bool:
    base, _, ending = name.removeprefix(".").rpartition(".")
    stem, _, checksum = base.rpartition("_")
    return f".{ending}" == (UNFINISHED if name.startswith(".") else suffix) and checksum == _checksum(stem)


def _checksum(stem: str) -> str:
    return f"{zlib.crc32(b'edgeface ' + os.fsencode(stem)):08x}"
