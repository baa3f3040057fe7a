"""Draw places from the corpus, and vary them: roll, cover, blur, light and colour."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import cv2
import numpy as np

from edgeface.common.arrays import Floats
from export.detection.corpus import HEIGHT, QUALITY, YAW, Bytes, Photo, Source

MOST_ROLL = math.radians(80)
GREY_SHARE = 0.3
SMALLEST_LABEL = 9  # pixels
PROFILE = 50, 75  # degrees of yaw over which a face becomes one
_NOISE = np.random.default_rng(0).standard_normal(1 << 20).astype(np.float32)
_LEVELS = np.arange(256, dtype=np.float32) / 255
_FROM_RGB = np.array([[0.299, -0.169, 0.5], [0.587, -0.331, -0.419], [0.114, 0.5, -0.081]], np.float32)
_TO_RGB = np.linalg.inv(_FROM_RGB)[1:]  # from Cb and Cr; luma adds to all three


class Places:
    """Draws faces and photographs, each source as often as it asks, and a profile `profiles` times more."""

    def __init__(self, photos: Sequence[Photo], sources: Mapping[str, Source], profiles: float = 0) -> None:
        self.photos = photos
        self.faces = [
            (photo, face)
            for photo in photos
            for face in photo.faces
            if face[QUALITY] > 0.1 and face[HEIGHT] >= SMALLEST_LABEL
        ]
        faces, pictures = Counter(photo.source for photo, _ in self.faces), Counter(p.source for p in photos)
        shares = np.array([sources[photo.source].faces / faces[photo.source] for photo, _ in self.faces])
        turned = np.interp(np.nan_to_num([abs(face[YAW]) for _, face in self.faces]), PROFILE, (0, 1))
        self._faces = np.cumsum(shares * (1 + profiles * turned)).tolist()
        self._photos = list(accumulate(sources[p.source].others / pictures[p.source] for p in photos))

    def face(self, rng: random.Random) -> tuple[Photo, Floats]:
        return rng.choices(self.faces, cum_weights=self._faces)[0]

    def photo(self, rng: random.Random) -> Photo:
        return rng.choices(self.photos, cum_weights=self._photos)[0]


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return low * math.exp(rng.random() * math.log(high / low))


def random_roll(rng: random.Random, share: float = 0.22) -> float:
    """Mostly upright, as photographs are."""
    return rng.uniform(-MOST_ROLL, MOST_ROLL) if rng.random() < share else rng.gauss(0, 0.1)


def warp(plane: Any, matrix: Any, shape: tuple[int, int], size: tuple[int, int], fill: float) -> Any:
    """Sample `plane`, which covers a picture of `shape`, on a grid of `size` (width, height).

    `matrix` (2, 3) takes a point of the grid to the picture. Both count from the corner of the first pixel.
    """
    across, down = plane.shape[1] / shape[1], plane.shape[0] / shape[0]
    (a, b, c), (d, e, f) = matrix
    moved = np.array(
        [
            [a * across, b * across, (c + (a + b) / 2) * across - 0.5],
            [d * down, e * down, (f + (d + e) / 2) * down - 0.5],
        ]
    )
    return cv2.warpAffine(plane, moved, size, None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, 0, (fill, fill))


def cover(
    luma: Bytes, chroma: Bytes, x: float, y: float, height: float, roll: float, rng: random.Random
) -> None:
    """Put a mask, dark glasses or some other thing on the face at this place, in place."""
    kind, level, tint = rng.random(), rng.randrange(256), rng.choice([4, 25])
    if kind < 0.35:
        blobs = [(0.0, rng.uniform(0.24, 0.32), rng.uniform(0.3, 0.4), rng.uniform(0.2, 0.27))]
    elif kind < 0.5:
        level, tint = rng.randrange(40), 2
        blobs = [(side, -0.1, 0.15, rng.uniform(0.07, 0.1)) for side in (-0.17, 0.17)]
    else:
        angle, reach = rng.uniform(0, 2 * math.pi), rng.uniform(0.3, 0.6)
        blobs = [(reach * math.cos(angle), reach * math.sin(angle), rng.uniform(0.1, 0.4), 0.3)]
    colour = rng.gauss(128, tint), rng.gauss(128, tint)
    cos, sin = math.cos(roll), math.sin(roll)
    for plane, paint in (luma, (level,)), (chroma, colour):
        fine = 16 * plane.shape[0] / luma.shape[0]  # OpenCV takes sixteenths of a pixel
        for right, down, *axes in blobs:
            centre = x + height * (right * cos - down * sin), y + height * (right * sin + down * cos)
            at = round(centre[0] * fine - 8), round(centre[1] * fine - 8)
            size = round(axes[0] * height * fine), round(axes[1] * height * fine)
            cv2.ellipse(plane, at, size, math.degrees(roll), 0, 360, paint, -1, cv2.LINE_AA, 4)


def relight(luma: Bytes, chroma: Bytes, rng: random.Random) -> tuple[Floats, Floats]:
    """Another exposure, contrast, side light, noise and white balance. Chroma comes back centred on zero."""
    gain = 1.0
    if rng.random() < 0.6:
        gain = log_uniform(rng, 0.15, 1) if rng.random() < 0.25 else log_uniform(rng, 0.6, 1.4)
        fog = rng.uniform(0, 0.4) if rng.random() < 0.2 else 0.0
        curve = 255 * gain * (fog + (1 - fog) * _LEVELS ** log_uniform(rng, 0.6, 1.7))
        grey: Any = cv2.LUT(luma, np.minimum(curve, 255))
    else:
        grey = luma.astype(np.float32)
    if rng.random() < 0.2:
        field = np.array([log_uniform(rng, 0.15, 1.2) for _ in range(9)], np.float32).reshape(3, 3)
        grey *= cv2.resize(field, luma.shape[::-1])
    if rng.random() < 0.35:
        start = rng.randrange(len(_NOISE) - grey.size)
        grey += log_uniform(rng, 1, 9) * gain**0.5 * _NOISE[start : start + grey.size].reshape(grey.shape)
        np.maximum(grey, 0, out=grey)
    if rng.random() < GREY_SHARE:
        return grey, np.zeros(chroma.shape, np.float32)
    colour: Any = (chroma - np.float32(128)) * (min(gain, 1) * log_uniform(rng, 0.5, 1.4))
    if (kind := rng.random()) < 0.04:  # a tinted print, or infrared
        return grey, 0.2 * colour + np.array([rng.gauss(0, 15), rng.gauss(0, 15)], np.float32)
    if kind < 0.09:
        return _under_a_lamp(grey, colour, rng)
    if kind < 0.4:  # a coarse search takes green for luma
        grey = np.maximum(grey + cv2.resize(colour @ _TO_RGB[:, 1], luma.shape[::-1]), 0)
    return grey, colour + np.array([rng.gauss(0, 3), rng.gauss(0, 3)], np.float32)


def _under_a_lamp(grey: Floats, colour: Floats, rng: random.Random) -> tuple[Floats, Floats]:
    """Coloured light, which may lack one or two of red, green and blue altogether."""
    lamp = np.array([rng.choice([0, rng.random(), rng.random()]) for _ in "rgb"], np.float32)
    lamp[rng.randrange(3)] = 1
    rgb = cv2.resize(grey, colour.shape[1::-1])[..., None] + colour @ _TO_RGB
    return grey * (lamp @ _FROM_RGB[:, 0]), (rgb * lamp) @ _FROM_RGB[:, 1:]
