"""Picture files through Pillow, with every failure as one line that names the file."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from edgeface.common.extras import pip_command
from edgeface.common.files import StrPath
from edgeface.errors import ImageError
from edgeface.images.heif import is_cut, load_by_bands
from edgeface.images.pixels import check_size, to_8_bits

# Pillow knows many more, but some of those start other programs (EPS) or accept any bytes (TGA).
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF")
HEIF_SIGNATURE = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1|avi[fs])", re.DOTALL)
# TIFF's is left out: cameras' raw files start with it too.
SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|P[56]\s+\d+\s+\d|" + HEIF_SIGNATURE.pattern,
    re.DOTALL,
)

# For each pixel, in the decoder's own buffers and in those for shrinking.
_DECODER_BYTES = {"WEBP": 13, "AVIF": 9, "HEIF": 1.6, "PNG": 1, "TIFF": 4}

_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def decode(path: StrPath) -> Image.Image:
    """The file's first frame, loaded, whatever its extension says."""
    with opened(path) as image:
        deep = image.format in ("PNG", "TIFF") and any(_DEEP_COLOUR.search(str(t[3])) for t in image.tile)
        image.load()
        if deep and np.asarray(image)[:, :, :3].max() < 128:
            return _with_low_bytes(image, path)
        return image


@contextmanager
def opened(path: StrPath) -> Iterator[ImageFile]:
    """The picture with only its header read. A failure within the block is blamed on the file."""
    try:
        with Path(path).open("rb") as file:
            head = file.peek(32)
            if not head:
                raise ImageError("the file is empty")
            if HEIF_SIGNATURE.match(head) and is_cut(file):
                raise ImageError("the file is truncated")
            image = Image.open(file, formats=_heif_formats(head) if HEIF_SIGNATURE.match(head) else FORMATS)
            check_size(*image.size)
            yield image
    except UnidentifiedImageError as error:
        cause = "its header is damaged" if SIGNATURE.match(head) else "not a picture in a supported format"
        raise ImageError(f"{os.fspath(path)}: {cause}") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise a dozen kinds on damaged files
        raise ImageError(f"{os.fspath(path)}: {getattr(error, 'strerror', None) or error}") from error


def decoding_bytes(image: ImageFile, stored_size: tuple[int, int]) -> int:
    """About the most memory that loading an opened picture and shrinking it takes.

    `stored_size` is its size before any call of `draft`.
    """
    pixels = image.width * image.height
    depth = 1 if image.mode in ("1", "L", "P") else 8 if image.mode in ("LA", "RGBA") else 4  # alpha: a copy
    coefficients = 0
    if image.info.get("progressive") and image.format in ("JPEG", "MPO"):
        # They are all held until the last scan, at two bytes each, however small the picture is decoded.
        samples = [across * down for _, across, down, _ in image.layer]  # type: ignore[attr-defined]
        coefficients = 2 * stored_size[0] * stored_size[1] * sum(samples) // max(samples)
    return round(pixels * (depth + _DECODER_BYTES.get(image.format or "", 0))) + coefficients


def load_shrunk(image: ImageFile, path: Path, longest: int) -> Image.Image:
    """Load an opened picture and shrink it, without a second copy at full size."""
    shrunk = load_by_bands(path, longest) if image.format == "HEIF" else image
    shrunk.load()
    deep = shrunk.mode.startswith("I")  # which older Pillows cannot filter
    shrunk.thumbnail((longest, longest), Image.Resampling.NEAREST if deep else Image.Resampling.BICUBIC, 1)
    return shrunk


def _heif_formats(head: bytes) -> tuple[str, ...]:
    Image.init()
    if head[8:11] == b"avi":
        if "AVIF" not in Image.OPEN:
            raise ImageError("AVIF needs Pillow 11.3 or later")
    elif "HEIF" not in Image.OPEN:
        try:
            import pillow_heif
        except ImportError:
            command = pip_command("pillow-heif")
            raise ImageError(f"HEIC needs the pillow-heif plug-in. Install it with: {command}") from None
        pillow_heif.register_heif_opener()
    return tuple(name for name in ("AVIF", "HEIF") if name in Image.OPEN)


def _with_low_bytes(high: Image.Image, path: StrPath) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which is next to nothing of a sensor's 10 bits.

    Told that the file has the other byte order, it keeps the low byte instead.
    """

    def swap(argument: object) -> object:
        if isinstance(argument, tuple):
            return tuple(map(swap, argument))
        found = _DEEP_COLOUR.fullmatch(argument) if isinstance(argument, str) else None
        return found[1] + _OTHER_BYTE_ORDER[found[2]] if found else argument

    with opened(path) as low:
        make_tile: Any = getattr(low.tile[0], "_make", tuple)  # a named tuple from Pillow 11 on
        low.tile = [make_tile((*tile[:3], swap(tile[3]))) for tile in low.tile]
        whole = Image.fromarray(to_8_bits(np.asarray(high).astype(np.uint16) << 8 | np.asarray(low)))
    if high.format == "PNG":  # a TIFF is upright once loaded
        whole.info = high.info
    return whole
