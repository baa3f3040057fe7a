"""Living within the memory of a small Linux device. Elsewhere these do nothing."""

import ctypes
import gc
import math
import re
from contextlib import suppress
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_OTHER_C_LIBRARY = (AttributeError, OSError, TypeError)


def bound_heaps() -> None:
    """Left alone, glibc puts large blocks on a heap for each thread, and seldom gives them back.

    A frame's blocks do stay on a heap, since mapping them afresh costs a tenth of the frame loop's time.
    """
    with suppress(*_OTHER_C_LIBRARY):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2 << 20)
        mallopt(M_TRIM_THRESHOLD, 8 << 20)
        mallopt(M_ARENA_MAX, 2)


def trim_heaps() -> None:
    """Give freed memory back to the system now."""
    gc.collect()
    with suppress(*_OTHER_C_LIBRARY):
        ctypes.CDLL(None).malloc_trim(0)


def free_memory() -> float:
    """The bytes that this process can still get, from the system and within its control group's limit."""
    free = math.inf
    with suppress(OSError):
        free = 1024 * _figure(Path("/proc/meminfo"), "MemAvailable:", math.inf)
        root = Path("/sys/fs/cgroup")
        group = root / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        for level in (group, *group.parents):
            if level.is_relative_to(root) and (limit := level / "memory.max").exists():
                free = min(free, _figure(limit, "", math.inf) - _figure(level / "memory.stat", "anon", 0))
    return free


def _figure(file: Path, key: str, default: float) -> float:
    found = re.search(rf"^{key} *(\d+)", file.read_text(), re.MULTILINE)
    return int(found[1]) if found else default
