"""A picture as a detector's graph takes it. The names of the graph's inputs say how much it does itself."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeface.images.colour import planes
from edgeface.images.layouts import Channels, Planes
from edgeface.images.noise import denoise
from edgeface.images.pixels import Pixels, brighten

_BAND_PIXELS = 2**19

AnyPixels = Pixels | Image.Image | Channels | Planes  # an array here is grey or RGB


def preprocess(grey: Pixels, inputs: Collection[str]) -> Pixels:
    """What a graph with these inputs leaves to its caller, in training as on a device."""
    if "channels" in inputs:
        return grey
    return denoise(brighten(grey)) if "chroma" in inputs else brighten(grey)


def picture_inputs(pixels: AnyPixels, inputs: Collection[str]) -> dict[str, NDArray[Any]]:
    """`image`, and `chroma` or `channels` where the picture and the graph have them."""
    if isinstance(pixels, Planes):
        grey, chroma = pixels.luma, None if pixels.chroma is None else np.array(pixels.chroma)
    elif "channels" in inputs:
        return _interleaved(pixels)
    else:
        grey, chroma = planes(pixels.picture() if isinstance(pixels, Channels) else pixels)
    colour = {"chroma": chroma} if chroma is not None and "chroma" in inputs else {}
    return {"image": preprocess(np.ascontiguousarray(grey), inputs), **colour}


def _as_array(picture: Image.Image) -> Pixels:
    """An RGB picture, a band at a time: `np.asarray` would hold a large one twice over."""
    if (rows := 1 + _BAND_PIXELS // picture.width) >= picture.height:
        return np.asarray(picture)
    array = np.empty((picture.height, picture.width, 3), np.uint8)
    for top in range(0, picture.height, rows):
        array[top : top + rows] = np.asarray(
            picture.crop((0, top, picture.width, min(top + rows, picture.height)))
        )
    return array


def _interleaved(pixels: Pixels | Image.Image | Channels) -> dict[str, NDArray[Any]]:
    if not isinstance(pixels, Channels):
        array = _as_array(pixels) if isinstance(pixels, Image.Image) else pixels
        if array.ndim == 2 or array.strides[2] > 0:
            return {"image": np.ascontiguousarray(array)}
        pixels = Channels(array[..., ::-1], "BGR")  # OpenCV's frame, reversed: no need to copy it
    channels = np.array([pixels.order.index(colour) for colour in "RGB"], np.int32)
    return {"image": np.ascontiguousarray(pixels.pixels), "channels": channels}
