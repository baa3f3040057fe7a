"""Writing files so that a crash or a power cut leaves the old content or the new, and never a part."""

import errno
import os
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]

# Its input ends when the process that started it does, however that ends.
_REMOVE_AFTERWARDS = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


def write_atomically(path: StrPath, data: bytes, mode: int | None = None) -> None:
    """Create or replace `path`, and any missing folder above it.

    Without `mode`, a file that exists keeps its permissions and a new one follows the umask.
    """
    status = status_of(path)
    if status is not None and not stat.S_ISREG(status.st_mode):
        Path(path).write_bytes(data)  # a device or a pipe, such as /dev/stdout, must not be replaced
        return
    if mode is None and status is not None:
        mode = stat.S_IMODE(status.st_mode)
    target = Path(os.path.realpath(path))
    with _written_beside(target, data, mode, path) as partial:
        partial.replace(target)


def write_new(path: Path, data: bytes) -> None:
    """Like `write_atomically`, but raises FileExistsError if the name is taken."""
    with _written_beside(path, data, None, path) as partial:
        try:
            os.link(partial, path)
        except OSError:  # FAT has no links
            if os.path.lexists(path):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
            partial.rename(path)


def status_of(path: StrPath) -> os.stat_result | None:
    """None if nothing is there. A path at which nothing can be, such as a loop of links, raises OSError."""
    try:
        return os.stat(path)  # noqa: PTH116 (Path would drop a closing slash)
    except FileNotFoundError:
        return None


def make_folder(path: Path, mode: int = 0o777) -> None:
    """And those above it. Where `mkdir` says "File exists" of a loop of links or a file, this says why."""
    status_of(f"{path}{os.sep}")
    path.mkdir(mode, parents=True, exist_ok=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder that goes even if this process is killed outright."""
    with tempfile.TemporaryDirectory(prefix="edgeface-") as folder:
        command = [sys.executable, "-I", "-S", "-c", _REMOVE_AFTERWARDS, folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as remover:
            try:
                yield Path(folder)
            finally:
                remover.kill()  # a forked worker may hold its input open


@contextmanager
def _written_beside(target: Path, data: bytes, mode: int | None, given: StrPath) -> Iterator[Path]:
    """A hidden file with the whole of `data`. Any failure is reported under the name that was `given`."""
    make_folder(target.parent)
    partial = target.with_name(f".edgeface-{os.urandom(6).hex()}.part")
    try:
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else mode)
        try:
            with os.fdopen(descriptor, "wb") as file:
                if mode is not None:
                    partial.chmod(mode)
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            yield partial
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(given)) from error
