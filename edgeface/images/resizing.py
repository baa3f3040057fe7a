"""A part or a small copy of a frame, made from its planes: a whole 1080p frame in RGB takes 14 MB."""

from dataclasses import replace

import numpy as np
from PIL import Image

from edgeface.images.frame import Frame
from edgeface.images.pixels import Pixels

SMALL_PIXELS = 1_000_000  # up to which the source's own conversion of the whole frame is as cheap
# The shares of red and blue in brightness.
BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)


def reduced(frame: Frame, factor: int) -> Frame:
    """A frame with sides about so many times shorter, which does not keep the large one in memory."""
    if factor < 2 or min(frame.grey.shape) < 2 * factor:
        return frame
    if frame.chroma is None:
        return Frame.of(frame.picture().reduce(factor), frame.clock)
    height, width = (side // factor // 2 * 2 for side in frame.grey.shape)
    grey = np.asarray(Image.fromarray(frame.grey).reduce(factor))[:height, :width]
    rows, columns = (
        np.linspace(0, side, count // 2, endpoint=False, dtype=int)
        for side, count in zip(frame.chroma[0].shape, (height, width), strict=True)
    )
    cb, cr = (plane[rows][:, columns] for plane in frame.chroma)
    black, bt709 = frame.black, frame.bt709
    return replace(
        frame, grey=grey, chroma=(cb, cr), rgb=lambda: np.asarray(_rgb(grey, cb, cr, black, bt709))
    )


def thumbnail(frame: Frame, longest: int) -> Image.Image:
    picture = reduced(frame, max(frame.grey.shape) // longest).picture()
    picture.thumbnail((longest, longest))
    return picture


def cropped(frame: Frame, box: tuple[int, int, int, int]) -> Image.Image:
    """As `frame.picture().crop(box)`, for a box within the frame."""
    if frame.chroma is None or frame.grey.size <= SMALL_PIXELS:
        return frame.picture().crop(box)
    left, top, right, bottom = box
    (height, width), (rows, columns) = frame.grey.shape, frame.chroma[0].shape
    window = np.ix_(np.arange(top, bottom) * rows // height, np.arange(left, right) * columns // width)
    cb, cr = (plane[window] for plane in frame.chroma)
    return _rgb(frame.grey[top:bottom, left:right], cb, cr, frame.black, frame.bt709)


def _rgb(grey: Pixels, cb: Pixels, cr: Pixels, black: int, bt709: bool) -> Image.Image:
    red, blue = BT709 if bt709 else BT601
    to_red, to_blue, green = 2 * (1 - red), 2 * (1 - blue), 1 - red - blue
    matrix = np.array([[1, 0, to_red], [1, -to_blue * blue / green, -to_red * red / green], [1, to_blue, 0]])
    matrix *= (255 / 219, 255 / 224, 255 / 224) if black else 1
    size = grey.shape[::-1]
    planes = [Image.fromarray(plane).resize(size, Image.Resampling.NEAREST) for plane in (grey, cb, cr)]
    with_offsets = np.column_stack([matrix, -matrix @ (black, 128, 128)])
    return Image.merge("RGB", planes).convert("RGB", tuple(with_offsets.ravel().tolist()))
