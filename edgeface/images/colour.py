"""RGB as a plane of brightness and two coarse planes of colour."""

from typing import Any

import numpy as np
from PIL import Image

from edgeface.images.pixels import Pixels

CHROMA_STEP = 4  # pixels; finer colour tells the detector no more
# Cb and Cr, a little short so that they stay within a byte.
_MIXTURES = np.array([[-0.168, -0.33, 0.498], [0.498, -0.417, -0.081]], np.float32)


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


def planes(pixels: Pixels | Image.Image) -> tuple[Pixels, Pixels | None]:
    """Luma and, of RGB, Cb and Cr (2, h, w)."""
    if isinstance(pixels, np.ndarray) and pixels.ndim == 2:
        return luma(pixels), None
    picture = _picture(pixels)
    sample = _centres(picture).transpose(2, 0, 1).astype(np.float32, order="C")
    chroma = (_MIXTURES @ sample.reshape(3, -1) + 128.5).astype(np.uint8)
    return luma(picture), chroma.reshape(2, *sample.shape[1:])


def _centres(picture: Image.Image) -> Pixels:
    """On a grid that spans the picture, as in tuning: colour a pixel off moves a profile's yaw."""
    width, height = (-(-side // CHROMA_STEP) for side in picture.size)
    steps = picture.width / width, 0, 0, 0, picture.height / height, 0
    return np.asarray(
        picture.transform((width, height), Image.Transform.AFFINE, steps, Image.Resampling.BILINEAR)
    )
