"""Labelled faces as crops in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.errors import DataError
from edgeface.images import load_grey
from edgeface.images.labelled import Picture
from edgeface.recognition.crop import frames
from edgeface.recognition.learned.alignment import FRAMING, Points
from export.recognition.compiled import cropper


@dataclass(frozen=True)
class Faces:
    crops: NDArray[np.uint8]  # (n, side, side)
    landmarks: Points  # (n, 5) in the crops
    persons: NDArray[np.str_]  # (n,) the picture's name where the set names nobody

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, chosen: NDArray[Any]) -> "Faces":
        return Faces(self.crops[chosen], self.landmarks[chosen], self.persons[chosen])


def cut_faces(pictures: Sequence[Picture]) -> Faces:
    """The largest face of each picture that has landmarks and, if the set names people, a name."""
    named, crop = any(any(picture.persons) for picture in pictures), cropper(FRAMING)
    found = []
    for picture in pictures:
        usable = np.isfinite(picture.landmarks).all(axis=(1, 2)) & ~picture.ignore
        usable &= np.array([bool(person) or not named for person in picture.persons], bool)
        if usable.any():
            index = int((picture.boxes[:, 3] * usable).argmax())
            box = picture.boxes[index : index + 1]
            centre, half_side = frames(box, FRAMING)
            points = ((picture.landmarks[index] - centre) / half_side)[0] @ np.array([1, 1j], np.complex64)
            pixels = np.rint(crop(load_grey(picture.path), box)[0, 0]).astype(np.uint8)
            found.append((pixels, points, picture.persons[index] or picture.name))
    if not found:
        raise DataError("no face has five landmarks")
    return Faces(*map(np.array, zip(*found, strict=True)))


def join(parts: Sequence[Faces]) -> Faces:
    """Several sets as one. People of different sets stay different, whatever their names."""
    persons = [np.char.add(f"{index}/", part.persons) for index, part in enumerate(parts)]
    crops, landmarks = [part.crops for part in parts], [part.landmarks for part in parts]
    return Faces(np.concatenate(crops), np.concatenate(landmarks), np.concatenate(persons))


def person_means(rows: Floats, persons: NDArray[np.str_]) -> Floats:
    """For each row, the mean of its person's rows."""
    numbers = np.unique(persons, return_inverse=True)[1]
    sums = np.zeros((numbers.max() + 1, rows.shape[1]), np.float32)
    np.add.at(sums, numbers, rows)
    return np.asarray(sums[numbers] / np.bincount(numbers)[numbers, None], np.float32)
