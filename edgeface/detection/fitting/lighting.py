"""Photometric augmentation of batches of pictures: light, tone, blur and noise."""

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.detection.fitting.patches import Bytes


def relight(patches: Bytes, rng: np.random.Generator, strength: float = 1.0) -> Floats:
    """Vary patches (n, height, width) at random. Zero, the outside of a picture, stays zero.

    `strength` scales the chance of each effect.
    """
    count, height, width = patches.shape
    grey = np.asarray(patches / np.float32(255), np.float32)
    x, y = np.linspace(-1, 1, width, dtype=np.float32), np.linspace(-1, 1, height, dtype=np.float32)[:, None]

    def some(share: float) -> NDArray[np.intp]:
        return np.flatnonzero(rng.random(count) < share * strength)

    def uniform(low: float, high: float, rows: NDArray[np.intp]) -> Floats:
        return rng.uniform(low, high, (len(rows), 1, 1)).astype(np.float32)

    rows = some(0.6)  # tone curve; the low end is infrared's bright, flat skin
    grey[rows] **= np.exp(uniform(-0.7, 0.5, rows))

    rows = some(0.3)  # side light: a soft shadow edge
    angle = uniform(0, 2 * np.pi, rows)
    across = np.cos(angle) * x + 0.6 * np.sin(angle) * y
    edge = np.clip((across - uniform(-0.4, 0.4, rows)) * uniform(0.5, 3, rows) + 0.5, 0, 1)
    grey[rows] *= 1 - uniform(0.2, 0.9, rows) * edge

    rows = some(0.12)  # backlight, or a lamp beside the lens: the middle differs from its surround
    surround = np.clip(2 * (1.6 * x**2 + y**2) - 0.8, 0, 1)
    grey[rows] *= np.exp(uniform(-1.2, 1.2, rows) * (surround - 0.6))

    rows = some(0.2)  # haze
    haze = uniform(0, 0.6, rows)
    grey[rows] += haze * (uniform(0.2, 0.9, rows) - grey[rows])

    rows = some(0.15)  # far out of focus
    sigma = uniform(0.6, 2, rows)  # pixels
    grey[rows] = _smoothing(height, sigma) @ grey[rows] @ _smoothing(width, sigma).transpose(0, 2, 1)

    for _ in range(2):  # soft focus and motion
        rows = some(0.1)
        part = grey[rows]
        part[:, 1:-1] += uniform(0, 0.33, rows) * (part[:, 2:] + part[:, :-2] - 2 * part[:, 1:-1])
        part[..., 1:-1] += uniform(0, 0.33, rows) * (part[..., 2:] + part[..., :-2] - 2 * part[..., 1:-1])
        grey[rows] = part

    rows = some(0.25)
    grey[rows] += uniform(0, 0.09, rows) * (rng.random((len(rows), height, width), np.float32) - 0.5)

    rows = some(0.4)  # exposure
    grey[rows] *= np.exp(0.4 - 2.9 * uniform(0, 1, rows) ** 1.5)
    return np.asarray(np.rint(np.clip(255 * grey, 0, 255)) * (patches > 0), np.float32)


def _smoothing(length: int, sigma: Floats) -> Floats:
    """Matrices (n, length, length) that blur along one axis, for sigma (n, 1, 1)."""
    places = np.arange(length, dtype=np.float32)
    # The floor keeps the weights out of the denormal range, where arithmetic crawls.
    weights = np.exp(np.maximum(-0.5 * ((places - places[:, None]) / sigma) ** 2, -20))
    return np.asarray(weights / weights.sum(axis=2, keepdims=True), np.float32)
