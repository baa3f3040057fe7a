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
from edgeface.detection.features import KNEE
from export.detection.corpus import HEIGHT, PITCH, QUALITY, YAW, Bytes, Photo, Source

MOST_ROLL = math.radians(80)
GREY_SHARE = 0.22
NIGHT_SHARE, CAST_SHARE, BURNT_SHARE = 0.04, 0.09, 0.07
LEAST_CONTRAST = 1.3  # of a face's brightest pixel to its darkest
SMALLEST_LABEL = 9  # pixels
PROFILE = 50, 75  # degrees of yaw over which a face becomes one
USUAL_PITCH, TILTED = -6, (15, 35)  # and likewise of pitch from the usual
_NOISE = np.random.default_rng(0).standard_normal(1 << 20).astype(np.float32)
_LEVELS = np.arange(256, dtype=np.float32) / 255
_FROM_RGB = np.array([[0.299, -0.169, 0.5], [0.587, -0.331, -0.419], [0.114, 0.5, -0.081]], np.float32)
_TO_RGB = np.linalg.inv(_FROM_RGB)[1:]  # from Cb and Cr; luma adds to all three


class FaceSampler:
    """Draws faces and photographs, each source as often as it asks, a turned head `profiles` times more."""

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
        yaw, pitch = np.nan_to_num([abs(face[[YAW, PITCH]] - (0, USUAL_PITCH)) for _, face in self.faces]).T
        turned = np.maximum(np.interp(yaw, PROFILE, (0, 1)), np.interp(pitch, TILTED, (0, 1)))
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


def warp(
    plane: Any, matrix: Any, shape: tuple[int, int], size: tuple[int, int], fill: float, smooth: bool = False
) -> Any:
    """Sample `plane`, which covers a picture of `shape`, on a grid of `size` (width, height).

    `matrix` (2, 3) takes a point of the grid to the picture. Both count from the corner of the first pixel.
    Unless `smooth`, each point takes its nearest pixel, as in the graph.
    """
    across, down = plane.shape[1] / shape[1], plane.shape[0] / shape[0]
    (a, b, c), (d, e, f) = matrix
    moved = np.array(
        [
            [a * across, b * across, (c + (a + b) / 2) * across - 0.5],
            [d * down, e * down, (f + (d + e) / 2) * down - 0.5],
        ]
    )
    flags = (cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST) | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(plane, moved, size, None, flags, 0, (fill, fill))


def cover(
    luma: Bytes, chroma: Bytes, x: float, y: float, height: float, roll: float, rng: random.Random
) -> None:
    """Put a mask, dark glasses, a hat or some other thing on the face at this place, in place."""
    kind, level, tint = rng.random(), rng.randrange(256), rng.choice([4, 25])
    if kind < 0.22:
        blobs = [(0.0, rng.uniform(0.24, 0.32), rng.uniform(0.3, 0.4), rng.uniform(0.2, 0.27))]
    elif kind < 0.32:
        level, tint = rng.randrange(40), 2
        blobs = [(side, -0.1, 0.15, rng.uniform(0.07, 0.1)) for side in (-0.17, 0.17)]
    elif kind < 0.45:
        blobs = [(rng.gauss(0, 0.04), rng.uniform(-0.55, -0.42), rng.uniform(0.42, 0.7), 0.3)]
    else:
        angle, reach = rng.uniform(0, 2 * math.pi), rng.uniform(0.35, 0.6)
        sides = rng.uniform(0.15, 0.45), rng.uniform(0.3, 0.55)
        blobs = [(reach * math.cos(angle), reach * math.sin(angle), *sides)]
    # Real things are not flat: most are painted with another part of the picture.
    shifts = (rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.7)) if kind >= 0.32 and rng.random() < 0.7 else None
    colour = rng.gauss(128, tint), rng.gauss(128, tint)
    cos, sin = math.cos(roll), math.sin(roll)
    for plane, paint in (luma, (level,)), (chroma, colour):
        fine = 16 * plane.shape[0] / luma.shape[0]  # OpenCV takes sixteenths of a pixel
        mask = np.zeros(plane.shape[:2], np.uint8)
        for right, down, *axes in blobs:
            centre = x + height * (right * cos - down * sin), y + height * (right * sin + down * cos)
            at = round(centre[0] * fine - 8), round(centre[1] * fine - 8)
            size = round(axes[0] * height * fine), round(axes[1] * height * fine)
            canvas, ink = (mask, (255,)) if shifts else (plane, paint)
            cv2.ellipse(canvas, at, size, math.degrees(roll), 0, 360, ink, -1, cv2.LINE_AA, 4)
        if shifts:
            elsewhere = np.roll(plane[::-1], [round(share * len(plane)) for share in shifts], (0, 1))
            plane[mask > 127] = elsewhere[mask > 127]


def blur(luma: Bytes, sigma: float, rng: random.Random) -> Any:
    """Out of focus, or now and then moving sideways."""
    return cv2.GaussianBlur(luma, (0, 0), sigma, None, sigma if rng.random() < 0.7 else 0.3 * sigma)


def relight(luma: Bytes, chroma: Bytes, rng: random.Random) -> tuple[Floats, Floats]:
    """Another exposure, contrast, light and noise. Chroma comes back centred on zero."""
    if (kind := rng.random()) < NIGHT_SHARE:
        return _at_night(luma, rng), np.zeros(chroma.shape, np.float32)
    gain = 1.0
    colour: Any = (chroma - np.float32(128)) * np.float32(log_uniform(rng, 0.6, 1.4))
    grey: Any = luma.astype(np.float32)
    if (kind := kind - NIGHT_SHARE) < CAST_SHARE + BURNT_SHARE:
        grey, colour = _under_a_lamp(grey, colour, kind < BURNT_SHARE, rng)
    elif rng.random() < 0.5:
        gain = log_uniform(rng, 0.2, 1) if rng.random() < 0.18 else log_uniform(rng, 0.6, 1.4)
        fog = rng.uniform(0, 0.4) if rng.random() < 0.2 else 0.0
        curve = 255 * gain * (fog + (1 - fog) * _LEVELS ** log_uniform(rng, 0.6, 1.7))
        grey, colour = cv2.LUT(luma, np.minimum(curve, 255)), min(gain, 1) * colour
    if rng.random() < 0.14:
        field = np.array([log_uniform(rng, 0.15, 1.2) for _ in range(9)], np.float32).reshape(3, 3)
        grey *= cv2.resize(field, luma.shape[::-1])
    if rng.random() < 0.33:
        grey = _noisy(grey, log_uniform(rng, 1.5, 12) * gain**0.6, rng)
    if (kind := rng.random()) < GREY_SHARE:
        return grey, np.zeros(chroma.shape, np.float32)
    if kind < GREY_SHARE + 0.03:  # a tinted print, or infrared
        return grey, np.float32(0.2) * colour + np.array([rng.gauss(0, 15), rng.gauss(0, 15)], np.float32)
    return grey, colour + np.array([rng.gauss(0, 3), rng.gauss(0, 3)], np.float32)


def visible(grey: Floats, x: float, y: float, height: float) -> bool:
    """False if the face at this place is burnt out or lost in the dark."""
    reach = 0.35 * height + 1
    part = grey[tuple(slice(max(0, int(centre - reach)), max(0, int(centre + reach))) for centre in (y, x))]
    return not part.size or bool(part.max() + KNEE >= LEAST_CONTRAST * (part.min() + KNEE))


def _noisy(grey: Floats, sigma: float, rng: random.Random) -> Floats:
    start = rng.randrange(len(_NOISE) - grey.size)
    noisy: Floats = (grey + sigma * _NOISE[start : start + grey.size].reshape(grey.shape)).clip(0, 255)
    return noisy


def _at_night(luma: Bytes, rng: random.Random) -> Floats:
    """Flat, soft and grainy, as from an infrared camera after the graph's smoothing."""
    curve = rng.uniform(50, 170) * _LEVELS ** rng.uniform(0.3, 0.8)
    grey: Any = cv2.LUT(blur(luma, rng.uniform(0.3, 1.1), rng), curve)
    soft: Any = cv2.GaussianBlur(_noisy(grey, rng.uniform(1.5, 5), rng), (3, 3), rng.uniform(0.2, 0.7))
    return np.asarray(soft)


def _under_a_lamp(grey: Floats, colour: Floats, burnt: bool, rng: random.Random) -> tuple[Floats, Floats]:
    """Coloured light, which may lack a colour altogether, or light so strong that the sensor clips."""
    warmth = rng.gauss(0.1, 0.15) if burnt else rng.uniform(-0.5, 1.3)
    lamp = np.exp([0.4 * warmth, rng.gauss(-0.25 * warmth, 0.08), -1.4 * warmth])
    if burnt:
        lamp *= rng.uniform(1.3, 2.3)
    elif rng.random() < 0.3:
        lamp = np.array([rng.choice([0, rng.random(), rng.random()]) for _ in "rgb"])
        lamp[rng.randrange(3)] = 1
    glare = burnt * rng.uniform(0, 35) * lamp
    fine = cv2.resize(colour, grey.shape[::-1])
    to_rgb = np.column_stack([lamp, lamp[:, None] * _TO_RGB.T, glare])
    lit: Any = cv2.transform(cv2.transform(np.dstack([grey, fine]), to_rgb).clip(0, 255), _FROM_RGB.T)
    return lit[..., 0].copy(), cv2.resize(lit, colour.shape[1::-1])[..., 1:]
