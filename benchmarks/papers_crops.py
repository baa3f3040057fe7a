"""The 20x20 grey crops of the papers' experiments, in three sets that share no person or photograph."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeface.common.arrays import Floats
from edgeface.detection.features import standardise
from edgeface.detection.fitting.patches import Square, cut, open_picture
from edgeface.errors import DataError
from edgeface.images.labelled import Picture

SIZE = 20
SET_ENDS = (0.4, 0.7)  # of the groups: set 1, then set 2, and the rest is set 3


@dataclass(frozen=True)
class Faces:
    """One set's faces, turned to one side. In each view every face comes once before any is repeated."""

    views: list[Floats]  # (n, 400) each
    distinct: list[int]

    def first(self, count: int | None) -> tuple[Floats, NDArray[np.intp]]:
        """The first crops of every view, or with None each face once, and their views."""
        parts = [crops[: count or n] for crops, n in zip(self.views, self.distinct, strict=True)]
        return np.vstack(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def split(pictures: Sequence[Picture]) -> list[list[Picture]]:
    groups = sorted(
        {picture.group for picture in pictures}, key=lambda name: (zlib.crc32(name.encode()), name)
    )
    places = np.searchsorted(SET_ENDS, (np.arange(len(groups)) + 0.5) / len(groups))
    set_of = dict(zip(groups, places, strict=True))
    return [[picture for picture in pictures if set_of[picture.group] == index] for index in range(3)]


def crop(image: Image.Image, square: Square) -> Floats:
    """Faces and non-faces are resampled alike. What lies outside the picture takes the mean, not black."""
    fine = np.array(cut(image, square, 2 * SIZE), np.float32)
    fine[fine == 0] = fine.sum() / max(1, np.count_nonzero(fine))
    return standardise(fine.reshape(1, 1, SIZE, 2, SIZE, 2).mean(axis=(3, 5))).ravel()


def cut_faces(
    pictures: Sequence[Picture], angles: Floats, count: int | None, rng: np.random.Generator
) -> Faces:
    """`count` crops a view, repeating faces slightly moved, scaled and rolled; with None, every face once."""
    members: list[list[tuple[int, int]]] = [[] for _ in angles]
    for number, picture in enumerate(pictures):
        for face in np.flatnonzero(~picture.ignore & ~np.isnan(picture.yaw)).tolist():
            members[np.abs(abs(picture.yaw[face]) - angles).argmin()].append((number, face))
    wanted = defaultdict(list)
    for view, faces in enumerate(members):
        if not faces:
            raise DataError(f"one of the three sets has no face near {angles[view]:g} degrees")
        for row, index in enumerate(np.resize(rng.permutation(len(faces)), count or len(faces))):
            wanted[faces[index][0]].append((faces[index][1], view, row))
    views = [np.empty((count or len(faces), SIZE * SIZE), np.float32) for faces in members]
    for number, requests in wanted.items():
        picture, image = pictures[number], open_picture(pictures[number])
        for face, view, row in requests:
            x, y, width, height = picture.boxes[face]
            right, down, growth, roll = rng.uniform(-1, 1, 4) * (row >= len(members[view]))
            centre = x + width / 2 + 0.04 * height * right, y + height * (0.5 + 0.04 * down)
            square = Square(*centre, height * (1 + 0.06 * growth), 6 * roll, picture.yaw[face] < 0)
            views[view][row] = crop(image, square)
    return Faces(views, [len(faces) for faces in members])


def cut_non_faces(pictures: Sequence[Picture], count: int, rng: np.random.Generator) -> Floats:
    """Squares at random places in pictures without faces; small ones are the commonest, as in a scan."""
    crops = []
    for picture, share in zip(
        pictures, rng.multinomial(count, [1 / len(pictures)] * len(pictures)), strict=True
    ):
        image = open_picture(picture)
        for side in SIZE * (min(image.size) / SIZE) ** (rng.random(share) ** 2):
            x, y = side / 2 + rng.random(2) * (np.array(image.size) - side)
            crops.append(crop(image, Square(x, y, side, mirrored=rng.random() < 0.5)))
    return rng.permutation(np.array(crops))
