"""Copies of faces as worse cameras and other clothes would show them, to fit the last steps on."""

import numpy as np
from numpy.random import Generator

from export.recognition.augmentation import Change, compress, dark_glasses
from export.recognition.batches import CROP, Tensor, aligned, placement, tensor
from export.recognition.faces import Faces

AT_ONCE = 100


def changed(faces: Faces, change: Change, rng: Generator, share: float = 1.0) -> Faces:
    crops, chosen = faces.crops.copy(), np.flatnonzero(rng.random(len(faces)) < share)
    for start in range(0, len(chosen), AT_ONCE):
        rows = chosen[start : start + AT_ONCE]
        a, b = placement(landmarks := tensor(faces.landmarks[rows]))
        pictures = change(tensor(crops[rows]).float(), (CROP - b) / a, aligned(landmarks, a, b))
        crops[rows] = pictures.clip(0, 255).cpu().numpy()
    return Faces(crops, faces.landmarks, faces.persons)


def in_sunglasses(faces: Tensor, places: Tensor, landmarks: Tensor) -> Tensor:
    return compress(dark_glasses(faces, places, landmarks), places, landmarks)
