"""Simulate on a photograph what a door camera meets.

Caps, hoods and the view from above are drawn as training draws them, so real ones will do worse.
"""

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates

from edgeface.common.arrays import Floats
from edgeface.recognition.learned.alignment import Points, placement
from export.recognition import augmentation

MOTION = 0.15  # of the face's height
ABOVE_DEGREES = 30
ALIGNED_HEIGHT = 60  # of a face, in the pixels of the aligned picture
CLOTHES = {"cap": augmentation.add_cap, "hood": augmentation.add_hood}
CONDITIONS = (*CLOTHES, "motion blur", "from above", "out of focus")


def simulate(condition: str, picture: Image.Image, landmarks: Points, rng: Generator) -> Image.Image:
    """`landmarks` (5,) are the face's in the picture. "another light" also mirrors it."""
    grey: Floats = np.array(picture.convert("L"), np.float32)
    (a,), (b,) = placement(landmarks[None])
    pixels = np.arange(picture.width) + 1j * np.arange(picture.height)[:, None]
    places, aligned, height = (pixels - b) / a, (landmarks - b) / a, ALIGNED_HEIGHT * abs(a[0])
    if condition in CLOTHES:
        clothed = grey.copy()
        CLOTHES[condition](clothed, places, aligned, rng)
        head = np.hypot(places.real / 31, (places.imag + 2) / 42) < 1
        grey = np.where(head, clothed, grey)
    elif condition == "motion blur":
        augmentation.motion_blur(grey, MOTION * height, 0)
    elif condition == "from above":
        source = a * augmentation.from_above(places, aligned, ABOVE_DEGREES)[0] + b
        grey = map_coordinates(grey, [source.imag, source.real], order=1, mode="nearest")
    elif condition == "out of focus":
        grey = 0.7 * gaussian_filter(grey, height / 30) + 20 + rng.normal(0, 5, grey.shape).astype(np.float32)
    else:
        assert condition == "another light"
        augmentation.relight(grey[None], places[None], rng)
        grey = gaussian_filter(grey, height / 60)[:, ::-1]
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8))
