"""Cut squares out of pictures with the resampling that the graph applies.

Faces and non-faces both come through here; were they resampled differently, blur would tell them apart.
Zero marks pixels outside the picture, so `open_picture` lifts true black to one.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeface.common.arrays import Floats
from edgeface.images import load_grey
from edgeface.images.labelled import Picture

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Square:
    """A region of a picture: centre and side in pixels, rotated by `roll` degrees, perhaps mirrored."""

    x: float
    y: float
    side: float
    roll: float = 0.0
    mirrored: bool = False

    @property
    def axes(self) -> NDArray[np.float64]:
        """Columns are the square's right and down directions in the picture."""
        cos, sin = math.cos(math.radians(self.roll)), math.sin(math.radians(self.roll))
        sign = -1 if self.mirrored else 1
        return np.array([[sign * cos, -sin], [sign * sin, cos]])

    def locate(self, boxes: Floats) -> Floats:
        """Boxes (n, 4) as centre x, centre y, width and height, in sides, from the square's centre."""
        centres = (boxes[:, :2] + boxes[:, 2:] / 2 - (self.x, self.y)) @ self.axes
        return np.asarray(np.hstack([centres, boxes[:, 2:]]) / self.side, np.float32)


def open_picture(picture: Picture) -> Image.Image:
    return Image.fromarray(np.maximum(load_grey(picture.path), 1))


def random_roll(rng: np.random.Generator, limit: float) -> float:
    """Mostly upright, as photographs are, with a flat tail out to the limit."""
    return float(limit * (rng.uniform(-1, 1) if rng.random() < 0.3 else rng.normal(0, 5 / limit)))


def cut(image: Image.Image, square: Square, size: int, outside: int = 0) -> Image.Image:
    """Average by a power of two, then interpolate the rest of the way, as the pyramid does."""
    step = square.side / size
    octave = 2 ** max(0, math.floor(math.log2(step)))
    origin = np.zeros(2)
    if octave > 1:
        reach = 0.71 * square.side + 2 * octave
        left, top = max(0, int(square.x - reach)), max(0, int(square.y - reach))
        right, bottom = min(image.width, int(square.x + reach)), min(image.height, int(square.y + reach))
        if right <= left or bottom <= top:
            return Image.new("L", (size, size), outside)
        image, origin = image.reduce(octave, (left, top, right, bottom)), np.array([left, top])
    matrix = square.axes * (step / octave)
    corner = ((square.x, square.y) - origin) / octave - matrix.sum(axis=1) * size / 2
    affine = (*matrix[0], corner[0], *matrix[1], corner[1])
    return image.transform(
        (size, size), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR, fillcolor=outside
    )
