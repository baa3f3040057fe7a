"""Arrays of any depth and layout as 8-bit pixels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeface.errors import ImageError

Pixels = NDArray[np.uint8]

MAX_PIXELS = 250_000_000
ACCEPTED = (
    "an array must be height x width, or height x width x 1, 3 (RGB) or 4 (RGBA), "
    "of integers from 0 to 65535, or of floats from 0 to 1 or 0 to 255"
)
FAINT = 48  # a picture that spans fewer levels, or has hardly a pixel above this one, is brightened
_DARK_LEVELS = bytes(range(FAINT))
_SAMPLES = 1000  # pixels that judge it
_HIGHLIGHTS = 50  # one in so many may be bright in a dark picture


def check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise ImageError(f"the picture is empty ({width}x{height})")
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")


def to_8_bits(array: NDArray[Any]) -> Pixels:
    """Check an array, and return it as uint8 of shape (H, W), (H, W, 3) or (H, W, 4)."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise ImageError(f"got shape {array.shape}; {ACCEPTED}")
    check_size(array.shape[1], array.shape[0])
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "uif":
        raise ImageError(f"got dtype {array.dtype}; {ACCEPTED}")
    if array.shape[2:] == (4,):
        return np.dstack([_rescale(array[:, :, :3]), _rescale(array[:, :, 3])])
    return _rescale(array)


def _rescale(array: NDArray[Any]) -> Pixels:
    """Map the smallest range that holds the values, such as a sensor's 10 bits in 16, to 0..255."""
    low, high = array.min().item(), array.max().item()
    floating = array.dtype.kind == "f"
    if not 0 <= low <= high <= (255 if floating else 65535):
        raise ImageError(f"got {array.dtype} values from {low:g} to {high:g}; {ACCEPTED}")
    white = (1 if high <= 1 else 255) if floating else 2 ** max(8, high.bit_length()) - 1
    if 0 < 2 * high < white:
        white = high  # stretch now, while the fine steps are still there
    scaled = np.multiply(array, 255 / white, dtype=np.float32)
    return np.asarray(np.rint(scaled, out=scaled), np.uint8)


def sparse(pixels: Pixels) -> Pixels:
    """A view of the few pixels by which a picture's light is judged."""
    step = 1 + math.isqrt(pixels.shape[0] * pixels.shape[1] // _SAMPLES)
    return pixels[::step, ::step]


def is_well_lit(sample: bytes) -> bool:
    """Whether `brighten` leaves a picture alone, by its `sparse` levels. Bytes are quicker than numpy."""
    glance = sample[::16]
    return _is_lit(sample) and max(glance) - min(glance) >= FAINT


def _is_lit(sample: bytes) -> bool:
    return len(sample.translate(None, _DARK_LEVELS)) > len(sample) // _HIGHLIGHTS


def brighten(grey: Pixels) -> Pixels:
    """Lift a dark or faint picture: the detector ignores gain, but only down to about a tenth."""
    if is_well_lit(sample := sparse(grey).tobytes()):
        return grey
    low, high = int(grey.min()), int(grey.max())
    if 0 < high - low < FAINT:  # as in fog, or in the dark above a sensor's black level
        return brighten(_remap(grey, (low, high), (0, 128)))
    knee = sorted(sample)[-1 - len(sample) // _HIGHLIGHTS]
    if _is_lit(sample) or knee == low:
        return grey
    # The dark 98% get the lower half of the range. The rest, such as a lamp, a camera's clock or one lit
    # face, share the upper half and so keep at least half their contrast.
    return _remap(grey, (low, knee, 255), (0, 128, 255))


def _remap(grey: Pixels, levels: tuple[int, ...], targets: tuple[int, ...]) -> Pixels:
    curve = np.interp(np.arange(256), levels, targets).round().astype(int)
    return np.asarray(Image.fromarray(grey).point(curve.tolist()))
