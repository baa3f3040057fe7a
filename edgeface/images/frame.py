"""A frame of a video or a camera, as every source delivers it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PIL import Image

from edgeface.images.colour import luma
from edgeface.images.layouts import Channels, Planes
from edgeface.images.pixels import Pixels

VIDEO_BLACK = 16  # most video keeps brightness within 16 to 235, and colour within 16 to 240
_LEVELS = np.arange(256)
_FULL_LUMA = ((_LEVELS - VIDEO_BLACK) * 255 / 219).round().clip(0, 255).astype(np.uint8).tobytes()
_FULL_CHROMA = ((_LEVELS - 128) * 255 / 224 + 128).round().clip(0, 255).astype(np.uint8).tobytes()


@dataclass(frozen=True, slots=True)
class Frame:
    """An upright picture with square pixels. Nobody writes to them, so threads share it freely.

    Its planes are the source's own, often as strided views. Only what is cut out of them gets converted.
    """

    grey: Pixels  # (height, width)
    clock: float  # seconds: the position in a file, or about the monotonic time of a live frame
    rgb: Callable[[], Pixels]  # costly and rarely needed, so outputs call it in their threads
    chroma: tuple[Pixels, Pixels] | None = None  # Cb and Cr of the same view, at any resolution
    black: int = 0  # the level of black in `grey`: 0 or VIDEO_BLACK
    channels: Channels | None = None  # of a frame that came as RGB; `grey` is then its green
    bt709: bool = False  # whether `chroma` is HD video's, and not BT.601 as in a JPEG

    @classmethod
    def of(cls, picture: Image.Image, clock: float) -> "Frame":
        """From an RGB picture."""
        _, cb, cr = picture.reduce(2).convert("YCbCr").split()
        chroma = np.asarray(cb), np.asarray(cr)
        return cls(np.asarray(picture.convert("L")), clock, partial(np.asarray, picture), chroma)

    @classmethod
    def viewing(cls, parts: Planes | Channels, clock: float) -> "Frame":
        """From a caller's array, without converting it. Keep only a `copy`, since they may overwrite it."""

        def rgb() -> Pixels:
            return np.asarray(parts.picture())

        if isinstance(parts, Planes):
            return cls(parts.luma, clock, rgb, parts.chroma)
        return cls(parts.pixels[..., parts.order.index("G")], clock, rgb, channels=parts)

    def copy(self) -> "Frame":
        """Of a frame from `viewing`."""
        if self.channels:
            return self.viewing(self.channels._replace(pixels=self.channels.pixels.copy()), self.clock)
        chroma = self.chroma and (self.chroma[0].copy(), self.chroma[1].copy())
        return self.viewing(Planes(self.grey.copy(), chroma), self.clock)

    def picture(self) -> Image.Image:
        return Image.fromarray(self.rgb())

    def cut_grey(self, left: int, top: int, right: int, bottom: int) -> Pixels:
        """A part of the picture, with levels from 0 to 255 as in a JPEG."""
        if self.channels:
            return luma(self.channels.cut(left, top, right, bottom).picture())
        part = self.grey[top:bottom, left:right]
        return _mapped(part, _FULL_LUMA) if self.black else part

    def cut_chroma(self, left: int, top: int, right: int, bottom: int) -> Pixels | None:
        """The same part's Cb and Cr, as (2, h, w). With even edges, it matches `cut_grey` exactly."""
        if self.chroma is None:
            return None
        (height, width), (rows, columns) = self.grey.shape, self.chroma[0].shape
        down, across = round(height / rows), round(width / columns)
        window = np.s_[top // down : -(-bottom // down), left // across : -(-right // across)]
        part = np.array([plane[window] for plane in self.chroma])
        return _mapped(part, _FULL_CHROMA) if self.black else part

    def rotated(self, quarter_turns: int, hflip: bool = False, vflip: bool = False) -> "Frame":
        """Rotated anticlockwise and then mirrored, without copying."""
        if not (quarter_turns % 4 or hflip or vflip):
            return self

        def rotate(pixels: Pixels) -> Pixels:
            return np.rot90(pixels, quarter_turns)[:: -1 if vflip else 1, :: -1 if hflip else 1]

        chroma = None if self.chroma is None else (rotate(self.chroma[0]), rotate(self.chroma[1]))
        channels = self.channels and self.channels._replace(pixels=rotate(self.channels.pixels))
        return replace(
            self, grey=rotate(self.grey), rgb=lambda: rotate(self.rgb()), chroma=chroma, channels=channels
        )


def _mapped(pixels: Pixels, table: bytes) -> Pixels:
    """Several times quicker than indexing an array with them."""
    return np.ndarray(pixels.shape, np.uint8, np.ascontiguousarray(pixels).tobytes().translate(table))
