"""Copies of faces as worse cameras and other clothes would show them, to fit the last steps on."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from edgeface.common.arrays import Floats
from edgeface.recognition.learned.alignment import FRAMING, Points, lattice, placement
from export.recognition.augmentation import add_glasses, augment, shrink
from export.recognition.faces import Faces

# Changes a crop in place, given where its pixels and its landmarks lie on the aligned face.
Change = Callable[[Floats, Points, Points, Generator], None]

_CROP = lattice(FRAMING.side, FRAMING.side) / np.float32(FRAMING.side / 2)


def changed(faces: Faces, change: Change, rng: Generator, share: float = 1.0) -> Faces:
    crops, (a, b) = faces.crops.copy(), placement(faces.landmarks)
    for index in np.flatnonzero(rng.random(len(faces)) < share):
        face = crops[index].astype(np.float32)
        change(face, (_CROP - b[index]) / a[index], (faces.landmarks[index] - b[index]) / a[index], rng)
        crops[index] = face.clip(0, 255)
    return Faces(crops, faces.landmarks, faces.persons)


def as_in_training(face: Floats, places: Points, landmarks: Points, rng: Generator) -> None:
    augment(face[None], places[None], landmarks[None], rng)


def in_sunglasses(face: Floats, places: Points, landmarks: Points, rng: Generator) -> None:
    add_glasses(face, places, landmarks, rng, dark=True)
    shrink(face, rng)
