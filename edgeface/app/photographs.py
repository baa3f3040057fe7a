"""Decoding a user's photograph beside a running camera, on a device with little memory."""

import math
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from PIL import Image

from edgeface.errors import ImageError
from edgeface.images import load_picture
from edgeface.images.decoding import decoding_bytes, opened

MOST_BYTES = 80_000_000  # for decoding: what a Zero 2 has left beside the service
MOST_HEIF_BYTES = 400_000_000  # phones give no choice of size, so these may take more where it is free
LARGE_BYTES = 25_000_000  # more does not fit beside the enrolment's worker
SPARE_BYTES = 10_000_000

MakeRoom = Callable[[], AbstractContextManager[object]]


def load_reduced(path: Path, longest: int, make_room: MakeRoom = nullcontext) -> Image.Image:
    """Upright and at most so long. One that would not fit in memory is refused from its header alone."""
    with opened(path) as image:
        size = image.size
        if image.format in ("JPEG", "MPO"):
            image.draft("RGB", (longest // 2, longest // 2))
        needed = decoding_bytes(image, size)
        _check_room(size, needed, MOST_HEIF_BYTES if image.format == "HEIF" else MOST_BYTES)
        with make_room() if needed > LARGE_BYTES else nullcontext():
            _check_room(size, needed, free_memory() - SPARE_BYTES)
            image.load()
            deep = image.mode.startswith("I")  # which older Pillows cannot filter
            image.thumbnail(
                (longest, longest), Image.Resampling.NEAREST if deep else Image.Resampling.BICUBIC, 1
            )
            return load_picture(image)


def free_memory() -> float:
    """The bytes that this process can still get, from the system and within its control group's limit."""
    free = math.inf
    with suppress(OSError):
        free = 1024 * _figure(Path("/proc/meminfo"), "MemAvailable:", free)
        root = Path("/sys/fs/cgroup")
        group = root / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        for level in (group, *group.parents):
            if level.is_relative_to(root) and (limit := level / "memory.max").exists():
                free = min(free, _figure(limit, "", math.inf) - _figure(level / "memory.stat", "anon", 0))
    return free


def _figure(file: Path, key: str, default: float) -> float:
    found = re.search(rf"^{key} *(\d+)", file.read_text(), re.MULTILINE)
    return int(found[1]) if found else default


def _check_room(size: tuple[int, int], needed: int, room: float) -> None:
    if needed > room:
        raise ImageError(
            f"at {size[0] * size[1] / 1e6:.0f} megapixels it would take {needed / 1e6:.0f} MB of memory, "
            f"and {max(room, 0) / 1e6:.0f} MB is the limit; send a smaller copy, or an ordinary JPEG"
        )
