"""Living within the memory of a small Linux device. Elsewhere these do nothing."""

import ctypes
import gc
import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_OTHER_C_LIBRARY = (AttributeError, OSError, TypeError)
# A control group's limit, and the figure for what it cannot give back, in versions 2 and 1.
_GROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def bound_heaps() -> None:
    """Left alone, glibc puts large blocks on a heap for each thread, and seldom gives them back.

    A frame's blocks do stay on a heap, since mapping them afresh costs a tenth of the frame loop's time.
    """
    _tune({M_MMAP_THRESHOLD: 2 << 20, M_TRIM_THRESHOLD: 8 << 20, M_ARENA_MAX: 2})


def spare_heaps() -> None:
    """Pay that tenth, so that hardly any freed memory is kept."""
    _tune({M_MMAP_THRESHOLD: 128 << 10, M_TRIM_THRESHOLD: 256 << 10, M_ARENA_MAX: 1})
    trim_heaps()


def trim_heaps() -> None:
    """Give freed memory back to the system now."""
    gc.collect()
    with suppress(*_OTHER_C_LIBRARY):
        ctypes.CDLL(None).malloc_trim(0)


def free_memory() -> float:
    """The bytes that this process can still get, from the system, its control group and `ulimit -m`.

    Linux counts the pages of libraries as free, but those of this process are in use.
    """
    status = Path("/proc/self/status")
    free = min(
        1024 * _figure(Path("/proc/meminfo"), "MemAvailable:", math.inf),
        _figure(Path("/proc/self/limits"), "Max resident set", math.inf)
        - 1024 * _figure(status, "RssAnon:", 0),
        *_free_in_groups(),
    )
    return free - 1024 * _figure(status, "RssFile:", 0)


def limit_memory(most: float) -> None:
    """As `ulimit -m`, which Linux only records: `free_memory` keeps to it."""
    if sys.platform == "linux" and most < math.inf:
        import resource

        resource.setrlimit(resource.RLIMIT_RSS, (int(most), int(most)))


def _free_in_groups() -> Iterator[float]:
    for line in _text(Path("/proc/self/cgroup")).splitlines():
        _, controller, group = line.split(":", 2)
        if controller in _GROUP_FILES:
            limit, used = _GROUP_FILES[controller]
            for level in (Path(group), *Path(group).parents):
                folder = Path(f"/sys/fs/cgroup/{controller}{level}")
                yield _figure(folder / limit, "", math.inf) - _figure(folder / "memory.stat", used, 0)


def _tune(parameters: dict[int, int]) -> None:
    with suppress(*_OTHER_C_LIBRARY):
        for parameter, value in parameters.items():
            ctypes.CDLL(None).mallopt(parameter, value)


def _figure(file: Path, key: str, default: float) -> float:
    found = re.search(rf"^{key}\s*(\d+)", _text(file), re.MULTILINE)
    return int(found[1]) if found else default


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
