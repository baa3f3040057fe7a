"""The same face with glasses, partly covered, in other light or from a worse camera.

Each function changes a picture of grey levels in place. `places` says where each of its pixels lies on the
aligned face, and `landmarks` is in the same terms.
"""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import gaussian_filter

from edgeface.common.arrays import Floats
from edgeface.recognition.learned.alignment import Points, placement

# The share of faces that get each.
DARK_GLASSES, CLEAR_GLASSES, COVERED, CAP, HOOD = 0.09, 0.03, 0.05, 0.05, 0.04
INFRARED, MOVING, DEFOCUSED, NOISY, SHRUNK = 0.07, 0.06, 0.07, 0.15, 0.22


def augment(faces: Floats, places: Points, landmarks: Points, rng: Generator) -> None:
    """All of the below, at random, for a batch: `faces` and `places` are (n, height, width)."""
    for face, where, points in zip(faces, places, landmarks, strict=True):
        if rng.random() < INFRARED:
            infrared(face, where, points, rng)
        if (chance := rng.random()) < DARK_GLASSES + CLEAR_GLASSES:
            add_glasses(face, where, points, rng, dark=chance < DARK_GLASSES)
        for share, change in (COVERED, cover), (CAP, add_cap), (HOOD, add_hood):
            if rng.random() < share:
                change(face, where, points, rng)
    relight(faces, places, rng)
    for face in faces:
        if (chance := rng.random()) < MOVING:
            motion_blur(face, rng.uniform(3, 10), rng.normal(0, 0.6))
        elif chance < MOVING + DEFOCUSED:
            face[:] = gaussian_filter(face, rng.uniform(0.6, 2.3), mode="nearest")
        if rng.random() < NOISY + 0.5 * (chance < MOVING + DEFOCUSED):
            face += rng.uniform(1, 7) * rng.standard_normal(face.shape, np.float32)
        if rng.random() < SHRUNK + 0.3 * (chance < MOVING + DEFOCUSED):
            shrink(face, rng)


def from_above(places: Points, landmarks: Points, degrees: float) -> tuple[Points, Points]:
    """Where a camera so far above the face finds each of `places`, and the landmarks that it sees.

    The head is taken for an ellipsoid with a nose, and is aligned afresh.
    """
    cos, sin, nose = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), landmarks[2]

    def depth(z: Points) -> Floats:
        bulge = -(z.real**2) / 45 - (z.imag - 2) ** 2 / 130
        return np.asarray(
            bulge.clip(-14) + 6 * np.exp(-(((z - nose).real / 4) ** 2) - ((z - nose).imag / 7) ** 2)
        )

    seen = landmarks.real + 1j * (cos * landmarks.imag + sin * depth(landmarks))
    a, b = placement(seen[None])
    source = shown = a * places + b
    for _ in range(3):
        source = shown.real + 1j * (shown.imag - sin * depth(source)) / cos
    return source.astype(np.complex64), ((seen - b[0]) / a[0]).astype(np.complex64)


def infrared(face: Floats, places: Points, landmarks: Points, rng: Generator) -> None:
    """Pale, smooth skin and lips, a lamp beside the lens, and pupils that are dark or shine."""
    draw = rng.uniform
    eyes = np.minimum(abs(places - landmarks[0]), abs(places - landmarks[1]))
    smooth = gaussian_filter(face, draw(1, 3), mode="nearest")
    face += draw(0.1, 0.6) * (1 - np.exp(-((eyes / 5) ** 2))) * (smooth - face)
    face[:] = draw(150, 230) * (face.clip(1, 255) / 255) ** draw(0.45, 0.85)
    face *= np.exp(-draw(0.2, 1.0) * ((places.real / 24) ** 2 + (places.imag / 34) ** 2) ** 1.5)
    face += np.exp(-((eyes / draw(0.7, 1.4)) ** 2)) * (rng.choice([20, 250]) - face)


def add_cap(face: Floats, places: Points, landmarks: Points, rng: Generator) -> None:
    """A peak just above the eyes, and its shadow on them."""
    draw, x = rng.uniform, places.real
    edge = landmarks[:2].imag.mean() - draw(2.5, 10) + draw(-0.12, 0.12) * x + draw(0, 0.014) * x**2
    depth = edge - places.imag
    face *= 1 - draw(0.1, 0.7) * (1 + np.tanh((depth + draw(4, 14)) / draw(1.5, 5))) / 2
    face += _inside(depth) * (draw(10, 170) + draw(-1, 1) * x + draw(-1.5, 1.5) * depth.clip(0, 12) - face)


def add_hood(face: Floats, places: Points, landmarks: Points, rng: Generator) -> None:
    """Cloth all round an oval opening, and its shadow on the cheeks and forehead."""
    draw = rng.uniform
    offsets = places - landmarks.mean() - draw(-2, 2) - 1j * draw(1, 6)
    depth = 20 * (np.hypot(offsets.real / draw(16, 23), offsets.imag / draw(22, 30)) - 1)
    face *= 1 - draw(0.1, 0.7) * np.exp(depth.clip(None, 0) / draw(2, 7))
    face += _inside(depth) * (draw(10, 150) + draw(0, 15) * np.sin(depth * draw(0.4, 1.2)) - face)


def motion_blur(face: Floats, length: float, angle: float) -> None:
    """Smear by `length` pixels, at `angle` radians from the horizontal."""
    steps = np.linspace(-0.5, 0.5, int(length) + 1) * length * np.exp(1j * angle)
    reach, (height, width) = int(length / 2) + 1, face.shape
    padded = np.pad(face, reach, "edge")
    corners = np.rint([steps.imag, steps.real]).astype(int).T + reach
    face[:] = np.mean([padded[y : y + height, x : x + width] for y, x in corners], axis=0)


def add_glasses(face: Floats, places: Points, landmarks: Points, rng: Generator, *, dark: bool) -> None:
    """Two lenses between round and square, a bridge and arms. Dark lenses may be graded, and may glint."""
    draw, (left, right) = rng.uniform, landmarks[:2]
    gap = max(abs(right - left), 4)
    level = (places - (left + right) / 2) / ((right - left) / gap if gap > 8 else 1)
    x, y = level.real, level.imag - draw(0, 1.8)
    wide, high, power = max(gap * draw(0.38, 0.5), 5), draw(4.5, 8.5) if dark else draw(4, 7), draw(2, 4)
    across = abs(x) - gap * draw(0.5, 0.58)
    down = y - draw(0, 0.2) * across * (y > 0)
    depth = high * (1 - (abs(across / wide) ** power + abs(down / high) ** power) ** (1 / power))
    lens, thickness = _inside(depth), draw(0.4, 1.6)
    bar = _inside(thickness / 2 - abs(y + high * draw(0.2, 0.6)))
    bar *= (1 - lens) * _inside(0.55 * gap + wide + draw(1, 5) - abs(x))
    if dark:
        tint = draw(0, 45) + rng.integers(2) * draw(0, 2.5) * (y + high).clip(0)
        sideways = (x - np.sign(x) * gap / 2 - draw(-5, 5)) / draw(1, 4)
        glint = (
            rng.integers(2) * draw(0, 170) * np.exp(-(sideways**2) - ((y - draw(-4, 2)) / draw(1, 3)) ** 2)
        )
        face += lens * min(1, draw(0.75, 1.3)) * (tint + glint - face)
    frame = np.maximum(lens - _inside(depth - thickness), bar)
    face += frame * draw(0.7, 1) * ((draw(0, 60) if rng.random() < 0.8 else draw(120, 230)) - face)


def cover(face: Floats, places: Points, landmarks: Points, rng: Generator) -> None:
    """A hat, a scarf or mask, or a blot such as a hand."""
    draw, x, y, nose = rng.uniform, places.real, places.imag, landmarks[2]
    if (kind := rng.random()) < 0.4:
        depth = landmarks[:2].imag.mean() - draw(4, 13) - y + draw(-0.2, 0.2) * x + draw(0, 0.015) * x**2
    elif kind < 0.6:
        depth = y - nose.imag - draw(-4, 8) - draw(0, 0.015) * (x - nose.real) ** 2
    else:
        depth = 8 * (1 - np.hypot((x - draw(-24, 24)) / draw(5, 13), (y - draw(-25, 28)) / draw(5, 16)))
    face += _inside(depth) * (draw(10, 230) + draw(-1, 1) * x + draw(-1, 1) * y - face)


def relight(faces: Floats, places: Points, rng: Generator) -> None:
    """A batch, each face with its own tone curve, exposure and light from a side or from above."""

    def draw(spread: float) -> Floats:
        return rng.normal(0, spread, (len(faces), 1, 1)).astype(np.float32)

    side, above = draw(0.22) * np.tanh((places.real - draw(6)) / 8), draw(0.15) * places.imag / 28
    toned = 255 * (faces.clip(1, 255) / 255) ** np.exp(draw(0.22))
    faces[:] = (toned * np.exp(side + above + draw(0.2) - 0.17)).clip(0, 255)


def shrink(face: Floats, rng: Generator) -> None:
    """Fewer pixels, more often than not compressed, and enlarged again."""
    (height, width), scale = face.shape, rng.uniform(0.4, 1)
    size = round(width * scale), round(height * scale * rng.uniform(0.9, 1.1))
    small = Image.fromarray(face.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)
    if rng.random() < 0.6:
        small.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(40, 90)))
        small = Image.open(file, formats=["JPEG"])
    face[:] = np.asarray(small.resize((width, height), Image.Resampling.BILINEAR))


def _inside(depth: Floats) -> Floats:
    """How much of a pixel lies in a shape, from how far inside its centre is."""
    return (depth + 0.5).clip(0, 1)
