"""Simulate on a photograph what a door camera meets.

Caps, hoods, infrared light and the view from above are drawn as training draws them, so real ones will do
worse. This needs the tune extra.
"""

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates

from edgeface.common.arrays import Floats
from edgeface.recognition.learned.alignment import Points, placement
from export.recognition import augmentation
from export.recognition.batches import Tensor, tensor

MOTION = 0.15  # of the face's height
ABOVE_DEGREES = 30
ALIGNED_HEIGHT = 60  # of a face, in the pixels of the aligned picture
CLOTHES = {"cap": augmentation.cap, "hood": augmentation.hood}
CONDITIONS = (*CLOTHES, "motion blur", "from above", "out of focus", "infrared")


def _for_one(value: complex) -> Tensor:
    return tensor(np.full((1, 1, 1), value, np.complex64))


def simulate(condition: str, picture: Image.Image, landmarks: Points, rng: Generator) -> Image.Image:
    """`landmarks` (5,) are the face's in the picture. "another light" also mirrors it."""
    grey: Floats = np.array(picture.convert("L"), np.float32)
    (a,), (b,) = placement(landmarks[None])
    pixels = np.arange(picture.width) + 1j * np.arange(picture.height)[:, None]
    places, aligned, height = (pixels - b) / a, (landmarks - b) / a, ALIGNED_HEIGHT * abs(a[0])
    torch.manual_seed(rng.integers(2**32))
    face, where = tensor(grey[None]), tensor(places[None].astype(np.complex64))
    points = tensor(aligned[None, :, None, None].astype(np.complex64))
    if condition in CLOTHES:
        head = np.hypot(places.real / 31, (places.imag + 2) / 42) < 1
        grey = np.where(head, CLOTHES[condition](face, where, points)[0].cpu(), grey)
    elif condition == "motion blur":
        grey = augmentation.motion_blur(face, _for_one(MOTION * height))[0].cpu().numpy()
    elif condition == "infrared":
        grey = augmentation.infrared(face, where, points)[0].cpu().numpy()
    elif condition == "from above":
        angle = _for_one(1j * np.radians(ABOVE_DEGREES))
        source = a * augmentation.turn(where, points, angle)[0][0].cpu().numpy() + b
        grey = map_coordinates(grey, [source.imag, source.real], order=1, mode="nearest")
    elif condition == "out of focus":
        grey = 0.7 * gaussian_filter(grey, height / 30) + 20 + rng.normal(0, 5, grey.shape).astype(np.float32)
    else:
        assert condition == "another light"
        grey = augmentation.relight(face, where, points)[0].cpu().numpy()
        grey = gaussian_filter(grey, height / 60)[:, ::-1]
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8))
