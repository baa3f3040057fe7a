"""Making sure that the folder is the right one, and that one process alone owns it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from edgeface.common.files import make_folder, write_atomically
from edgeface.errors import SettingError
from edgeface.storage import database
from edgeface.storage.errors import NO_SPACE, FolderInUseError, StorageError

FSTAB = Path("/etc/fstab")


class Ownership:
    """The lock is the kernel's, so it ends with its process however that ends."""

    def __init__(self, folder: Path, command: str) -> None:
        from filelock import FileLock  # slow to import, and `watch` mostly has no folder

        self._folder, self._command = folder, command
        self._lock = FileLock(folder / ".lock", mode=0o640, thread_local=False)
        self._identity: tuple[int, int] | None = None

    @property
    def is_held(self) -> bool:
        """Not any more if the folder was deleted, or a disk was mounted over it or taken away."""
        return self._identity is not None and self._identity == identity(self._folder / ".lock")

    def acquire(self) -> None:
        self.release()
        check_mounted(self._folder)
        owner = self._folder / ".owner"
        try:
            make_folder(self._folder, 0o750)
            self._lock.acquire(timeout=0)
        except TimeoutError:
            who = "another edgeface"
            with suppress(OSError, ValueError):
                who = owner.read_text() or who
            raise FolderInUseError(f"{self._folder} is in use by {who}; a folder has one owner") from None
        except OSError as error:
            if error.errno in NO_SPACE:
                raise
            raise SettingError(f"storage.folder: {self._folder}: {error.strerror}") from None
        self._identity = identity(self._folder / ".lock")
        with suppress(OSError):  # only for messages, and for the next start
            owner.write_text(f"edgeface {self._command} (process {os.getpid()})")
            _remember_mount(self._folder)

    def release(self) -> None:
        self._identity = None
        self._lock.release(force=True)


def identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def check_mounted(folder: Path) -> None:
    """Refuse to begin a new folder in the empty directory that an absent disk leaves."""
    if (folder / database.FILE).exists():
        return
    real = folder.resolve()
    remembered = [point for point, known in _remembered() if known == str(real)]
    mounted = _mount_points(Path("/proc/self/mounts"))  # `ismount` misses a bind mount within one disk
    for point in (*_mount_points(FSTAB), *remembered):
        if real.is_relative_to(point) and not (os.path.ismount(point) or os.path.normpath(point) in mounted):
            raise StorageError(f"{folder} belongs on the disk at {point}, which is not mounted")


def _mount_points(table: Path) -> list[str]:
    try:
        lines = [line.split() for line in table.read_text(errors="replace").splitlines()]
    except OSError:
        return []
    points = [fields[1] for fields in lines if len(fields) > 1 and not fields[0].startswith("#")]
    return [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point) for point in points]


def _mounts_file() -> Path:
    """It cannot be on the disk of which it tells."""
    if service := os.environ.get("STATE_DIRECTORY"):
        return Path(service, "mounts.tsv")
    home = os.path.expanduser("~")  # noqa: PTH111 (Path's raises for a user without a home)
    return Path(os.environ.get("XDG_STATE_HOME") or f"{home}/.local/state", "edgeface", "mounts.tsv")


def _remembered() -> list[tuple[str, str]]:
    """Mount points, each with a storage folder that was on it."""
    with suppress(OSError):
        lines = os.fsdecode(_mounts_file().read_bytes()).splitlines()
        return [(point, folder) for point, _, folder in (line.partition("\t") for line in lines)]
    return []


def _remember_mount(folder: Path) -> None:
    real = folder.resolve()
    point = next(path for path in (real, *real.parents) if os.path.ismount(path))
    # The system's own disks are always there.
    if point == Path(point.anchor) or point in (Path("/tmp"), _mounts_file().parent):
        return
    if (entry := (str(point), str(real))) not in (known := _remembered()):
        lines = [f"{point}\t{folder}\n" for point, folder in (*known[-99:], entry)]
        write_atomically(_mounts_file(), os.fsencode("".join(lines)))
