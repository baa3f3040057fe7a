"""Reading a user's photographs and videos beside a running camera, within the memory that is free."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from PIL import Image

from edgeface.common.memory import free_memory, trim_heaps
from edgeface.comparison import Comparer
from edgeface.detector import Detector
from edgeface.errors import ImageError
from edgeface.images import heif, load_picture
from edgeface.images.decoding import decoding_bytes, load_shrunk, opened
from edgeface.images.video import frame_size, is_video
from edgeface.recognition.samples import Sample, Sampler

LONGEST_SIDE = 1280  # at which a photograph is searched
WORKING_BYTES = 16_000_000  # for what a camera may need meanwhile: a search, a snapshot and a clip
ALWAYS_BYTES = 8_000_000  # enough for a phone's JPEG. An enrolment takes more, and none runs meanwhile
SEARCH_BYTES, VIDEO_BYTES = 12, 40  # for each pixel that is searched at full size
LARGE_PIXELS = 1_000_000  # a picture with more does not fit beside an enrolment
NO_ROOM = "MB of memory"  # in every refusal
_SMALLER = "a smaller copy, or an ordinary JPEG"

MakeRoom = Callable[[], AbstractContextManager[object]]


@contextmanager
def reduced(path: Path, longest: int, make_room: MakeRoom = nullcontext) -> Iterator[Image.Image]:
    """Upright and at most so long. One that would not fit in memory is refused from its header alone."""
    with ExitStack() as stack:

        def take_room() -> None:
            stack.enter_context(make_room())
            stack.callback(trim_heaps)

        picture = None
        if grid := heif.grid_of(path):
            take_room()
            _check_room(grid[:2], grid.decoding_bytes, _SMALLER)
            picture = heif.load_by_tiles(path, grid, longest)
        yield picture or _decoded_whole(path, longest, take_room)


def _decoded_whole(path: Path, longest: int, take_room: Callable[[], None]) -> Image.Image:
    with opened(path) as image:
        size = image.size
        if image.format in ("JPEG", "MPO"):
            image.draft("RGB", (longest // 2, longest // 2))
        if size[0] * size[1] > LARGE_PIXELS:
            take_room()
            _check_room(size, decoding_bytes(image, size), _SMALLER)
        return load_picture(load_shrunk(image, path, longest))


class BoundedSampler(Sampler):
    """A photograph that does not fit at its full size is read at a smaller one, or else refused."""

    def __init__(self, detector: Detector, comparer: Comparer, before_file: Callable[[], None]) -> None:
        super().__init__(detector, comparer)
        self._before_file = before_file

    def read(self, file: Path) -> list[Sample] | str:
        self._before_file()
        if is_video(file):
            size = frame_size(file)
            _check_room(size, VIDEO_BYTES * size[0] * size[1], "a smaller copy, or photographs")
            return super().read(file)
        if _fits_whole(file):
            return super().read(file)
        with reduced(file, LONGEST_SIDE) as picture:
            found = self.read_picture(picture)
        return found if isinstance(found, str) else [replace(found, file=file)]


def _fits_whole(file: Path) -> bool:
    if grid := heif.grid_of(file):  # without loading the plug-in, which takes megabytes itself
        return bool(find_spec("pillow_heif")) and 2 * SEARCH_BYTES * grid.width * grid.height <= _room()
    with opened(file) as image:
        pixels = image.width * image.height
        return pixels <= LARGE_PIXELS or decoding_bytes(image, image.size) + SEARCH_BYTES * pixels <= _room()


def _room() -> float:
    trim_heaps()
    return free_memory() - WORKING_BYTES


def _check_room(size: tuple[int, int], needed: int, instead: str) -> None:
    if needed > max(room := _room(), ALWAYS_BYTES):
        raise ImageError(
            f"at {size[0]}x{size[1]} it would take {needed // 10**6 + 1} {NO_ROOM}, "
            f"and {max(room, 0) // 1e6:.0f} MB can be spared; use {instead}"
        )
