"""Decoding a user's photograph beside a running camera, on a device with little memory."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from PIL import Image

from edgeface.common.memory import free_memory, trim_heaps
from edgeface.errors import ImageError
from edgeface.images import load_picture
from edgeface.images.decoding import decoding_bytes, load_shrunk, opened

MOST_BYTES = 60_000_000  # for decoding: what a Zero 2 has left beside the service
MOST_HEIF_BYTES = 400_000_000  # phones give little choice of size, so these may take more where it is free
WORKING_BYTES = 10_000_000  # for the reduced picture, and the search for its face
LARGE_PIXELS = 1_000_000  # a picture with more does not fit beside an enrolment

MakeRoom = Callable[[], AbstractContextManager[object]]


@contextmanager
def reduced(path: Path, longest: int, make_room: MakeRoom) -> Iterator[Image.Image]:
    """Upright and at most so long. One that would not fit in memory is refused from its header alone."""
    with ExitStack() as stack:
        with opened(path) as image:
            size = image.size
            if image.format in ("JPEG", "MPO"):
                image.draft("RGB", (longest // 2, longest // 2))
            needed = decoding_bytes(image, size)
            _check_room(size, needed, MOST_HEIF_BYTES if image.format == "HEIF" else MOST_BYTES)
            if size[0] * size[1] > LARGE_PIXELS:
                stack.enter_context(make_room())
                stack.callback(trim_heaps)
                trim_heaps()
            _check_room(size, needed, free_memory() - WORKING_BYTES)
            picture = load_picture(load_shrunk(image, path, longest))
        yield picture


def _check_room(size: tuple[int, int], needed: int, room: float) -> None:
    if needed > room:
        raise ImageError(
            f"at {size[0] * size[1] / 1e6:.0f} megapixels it would take {needed // 10**6 + 1} MB of memory, "
            f"and {max(room, 0) // 1e6:.0f} MB is the limit; send a smaller copy, or an ordinary JPEG"
        )
