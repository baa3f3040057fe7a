"""RGB as a plane of brightness and two coarse planes of colour."""

from typing import Any

import numpy as np
from PIL import Image

from edgeface.images.pixels import Pixels

CHROMA_STEP = 4  # pixels; finer colour tells the detector no more
# Cb and Cr, a little short so that they stay within a byte; and luma less three times the green.
_MIXTURES = np.array([[-0.168, -0.33, 0.498], [0.498, -0.417, -0.081], [0.299, -2.413, 0.114]], np.float32)
_LEAST_LACK = 15  # grey levels
_MOST_LACKING = 0.01  # of the picture


def luma(pixels: Pixels | Image.Image) -> Pixels:
    """Pillow's grey, so that an array gives the same as its file. This route has the least overhead."""
    if isinstance(pixels, np.ndarray) and pixels.ndim == 2:
        return np.ascontiguousarray(pixels)
    picture = _picture(pixels)
    return np.ndarray(picture.size[::-1], np.uint8, picture.convert("L").tobytes())


def _picture(rgb: Pixels | Image.Image) -> Image.Image:
    if isinstance(rgb, Image.Image):
        return rgb
    buffer: Any = np.ascontiguousarray(rgb)
    return Image.frombytes("RGB", rgb.shape[1::-1], buffer)


def planes(pixels: Pixels | Image.Image, quick: bool = False) -> tuple[Pixels, Pixels | None]:
    """Luma and, of RGB, Cb and Cr (2, h, w).

    With `quick`, colour is not interpolated, and green stands for luma if there is enough: either would cost
    much of a coarse search.
    """
    if isinstance(pixels, np.ndarray) and pixels.ndim == 2:
        return luma(pixels), None
    if quick:
        coarse = every(CHROMA_STEP, pixels)
    else:
        pixels = _picture(pixels)  # once, for the luma too
        coarse = _centres(pixels)
    sample = coarse.transpose(2, 0, 1).astype(np.float32, order="C")
    mixed = (_MIXTURES @ sample.reshape(3, -1)).reshape(sample.shape)
    chroma = (mixed[:2] + 128.5).astype(np.uint8)
    if not quick or np.count_nonzero(mixed[2] > _LEAST_LACK) > _MOST_LACKING * mixed[2].size:
        return luma(pixels), chroma
    green = pixels[..., 1].copy() if isinstance(pixels, np.ndarray) else np.asarray(pixels.getchannel("G"))
    return green, chroma


def _centres(picture: Image.Image) -> Pixels:
    """On a grid that spans the picture, as in tuning: colour a pixel off turns a profile by degrees."""
    width, height = (-(-side // CHROMA_STEP) for side in picture.size)
    steps = picture.width / width, 0, 0, 0, picture.height / height, 0
    return np.asarray(
        picture.transform((width, height), Image.Transform.AFFINE, steps, Image.Resampling.BILINEAR)
    )


def every(step: int, rgb: Pixels | Image.Image) -> Pixels:
    """The middle pixel of each square of `step`."""
    size = rgb.shape[1::-1] if isinstance(rgb, np.ndarray) else rgb.size
    left, top = (min(step, side) // 2 for side in size)
    if isinstance(rgb, np.ndarray):
        return rgb[top::step, left::step]
    count = len(range(left, rgb.width, step)), len(range(top, rgb.height, step))
    shift = 0.5 - step / 2
    steps = step, 0, left + shift, 0, step, top + shift
    return np.asarray(rgb.transform(count, Image.Transform.AFFINE, steps))
