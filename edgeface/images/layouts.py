"""Arrays as cameras give them, taken apart into views. Nothing here copies or converts a whole frame."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from edgeface.errors import ImageError, SettingError
from edgeface.images.pixels import Pixels, check_size

# The order of a pixel's bytes, as Pillow's raw modes spell it. A fourth byte is ignored.
_CHANNELS = ("RGB", "BGR", "RGBX", "BGRX", "XRGB", "XBGR")
_PLANAR = ("I420", "YV12", "NV12", "NV21")
_PACKED = ("YUYV", "YVYU", "UYVY", "VYUY")
_ALIASES = {
    **{order.replace("X", "A"): order for order in _CHANNELS if "X" in order},
    "GRAY": "GREY",
    "YUY2": "YUYV",
    # picamera2 names the bits of a little-endian word, so its bytes come in the opposite order.
    "RGB888": "BGR",
    "BGR888": "RGB",
    "XBGR8888": "RGBX",
    "XRGB8888": "BGRX",
    "YUV420": "I420",
    "YVU420": "YV12",
}
LAYOUTS = {name: name for name in ("GREY", *_CHANNELS, *_PLANAR, *_PACKED)} | _ALIASES


class Planes(NamedTuple):
    """A grey or YUV picture."""

    luma: Pixels  # (height, width)
    chroma: tuple[Pixels, Pixels] | None = None  # Cb and Cr: half as wide, and half or fully as high

    def picture(self) -> Image.Image:
        """As RGB, which is a full conversion."""
        luma = Image.fromarray(self.luma)
        if self.chroma is None:
            return luma.convert("RGB")
        cb, cr = (Image.fromarray(part).resize(luma.size, Image.Resampling.BILINEAR) for part in self.chroma)
        return Image.merge("YCbCr", (luma, cb, cr)).convert("RGB")


class Channels(NamedTuple):
    """A picture whose pixels each hold red, green and blue."""

    pixels: Pixels  # (height, width, 3 or 4)
    order: str  # such as "BGRX"

    @property
    def rgb(self) -> Pixels:
        """A (height, width, 3) view. Sample it or take one channel: numpy is slow to copy all of it."""
        colours = self.pixels[..., 1:] if self.order[0] == "X" else self.pixels[..., :3]
        return colours if "RGB" in self.order else colours[..., ::-1]

    def cut(self, left: int, top: int, right: int, bottom: int) -> "Channels":
        return self._replace(pixels=self.pixels[top:bottom, left:right])

    def mirrored(self) -> "Channels":
        """Reversing whole rows of bytes is several times quicker to copy than reversing their pixels."""
        return Channels(self.pixels[:, ::-1, ::-1], self.order[::-1])

    def picture(self) -> Image.Image:
        """As RGB. Pillow reorders the bytes as it reads them, so every order costs the same."""
        buffer: Any = np.ascontiguousarray(self.pixels)
        return Image.frombytes("RGB", self.pixels.shape[1::-1], buffer, "raw", self.order)


def unpack(array: Pixels, layout: str) -> Planes | Channels:
    """Views of an array in one of the LAYOUTS, whose name may be in either case."""
    if (kind := LAYOUTS.get(str(layout).upper())) is None:
        raise SettingError(f"unknown layout {layout!r}; the layouts are {', '.join(LAYOUTS)}")
    if not isinstance(array, np.ndarray) or array.dtype != np.uint8:
        given = f"an array of {array.dtype}" if isinstance(array, np.ndarray) else type(array).__name__
        raise ImageError(f"layout {layout} needs a numpy array of uint8, not {given}")
    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    if pixels.ndim >= 2:
        check_size(pixels.shape[1], pixels.shape[0])
    if kind in _CHANNELS:
        if pixels.shape[2:] == (len(kind),):
            return Channels(pixels, kind)
        shape = f"(height, width, {len(kind)})"
    elif kind in _PLANAR:
        if pixels.ndim == 2 and len(pixels) % 3 == pixels.shape[1] % 2 == 0:
            return _planar(pixels, kind)
        shape = "(height * 3 / 2, width), with an even height and width"
    elif kind in _PACKED:
        if pixels.ndim >= 2 and pixels.shape[2:] in ((), (2,)) and pixels[0].size % 4 == 0:
            return _packed(pixels.reshape(len(pixels), -1), kind)
        shape = "(height, width, 2) or (height, width * 2), with an even width"
    elif pixels.ndim == 2:
        return Planes(pixels)
    else:
        shape = "(height, width)"
    raise ImageError(f"layout {layout} needs an array of shape {shape}, not {array.shape}")


def _planar(pixels: Pixels, kind: str) -> Planes:
    height, width = len(pixels) * 2 // 3, pixels.shape[1]
    luma, rest = pixels[:height], pixels[height:]
    if kind.startswith("NV"):
        first, second = rest[:, ::2], rest[:, 1::2]
    elif pixels.strides[0] > width * pixels.strides[1] > 0:
        # Each row holds two rows of colour, so cutting a camera's padding off has cut into the second.
        return Planes(luma)
    else:
        first, second = rest.reshape(2, height // 2, width // 2)
    return Planes(luma, (first, second) if kind in ("I420", "NV12") else (second, first))


def _packed(rows: Pixels, kind: str) -> Planes:
    y, u, v = map(kind.index, "YUV")
    return Planes(rows[:, y::2], (rows[:, u::4], rows[:, v::4]))
