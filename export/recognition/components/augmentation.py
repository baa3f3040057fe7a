"""The same face as another camera, another light, a tilt or a slightly different box would give it."""

import numpy as np
from scipy.ndimage import gaussian_filter, rotate

from edgeface.common.arrays import Floats
from edgeface.recognition.components.locator import SIDE

# The spread of a detector's boxes, as a share of their height.
JITTER = 0.05


def jitter(boxes: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Boxes (n, 4) as a detector might give them in an image of this shape: a little off, and clipped."""
    sizes = boxes[:, 2:] * np.exp(rng.normal(0, JITTER, (len(boxes), 1)))
    centres = boxes[:, :2] + boxes[:, 2:] / 2 + rng.normal(0, JITTER, (len(boxes), 2)) * boxes[:, 2:]
    low, high = (np.clip(centres + sign * sizes / 2, 0, shape[::-1]) for sign in (-1, 1))
    return np.hstack([low, high - low]).astype(np.float32)


def tilt(crop: Floats, landmarks: Floats, degrees: float) -> tuple[Floats, Floats]:
    """A crop (1, SIDE, SIDE) and its landmarks (10,), turned anticlockwise."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turned = landmarks.reshape(5, 2) @ np.array([[cos, -sin], [sin, cos]], np.float32)
    return rotate(crop[0], degrees, reshape=False, order=1, mode="nearest")[None], turned.ravel()


def other_camera(crop: Floats, rng: np.random.Generator) -> Floats:
    """A crop (1, SIDE, SIDE) with random focus, light from one side, exposure, tone curve and noise."""
    light = (gaussian_filter(crop[0], rng.uniform(0, 1.2)).clip(0) / 255) ** 2.2
    steps = np.linspace(-1, 1, SIDE)
    across, down = rng.normal(0, (0.7, 0.4))
    light = light * np.exp(across * steps + down * steps[:, None] + rng.normal(-0.2, 0.6))
    grey = 255 * light.clip(0, 1) ** (np.exp(rng.normal(0, 0.2)) / 2.2)
    return np.asarray((grey + rng.normal(0, rng.uniform(0, 3), grey.shape)).clip(0, 255)[None], np.float32)
