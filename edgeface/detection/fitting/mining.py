"""Run a compiled scan over varied pictures and sort its proposals into faces and hard negatives."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeface.common.arrays import Floats
from edgeface.common.boxes import overlaps
from edgeface.detection.fitting.lighting import relight
from edgeface.detection.fitting.patches import Bytes, Square, cut, random_roll
from edgeface.detection.pyramid import NO_LIMIT, default_min_size
from edgeface.detection.sampling import NEUTRAL
from edgeface.detection.scan import Search
from edgeface.graphs.compiled import Compiled
from edgeface.images import load_pixels, upright_size
from edgeface.images.colour import CHROMA_STEP, planes
from edgeface.images.graph_inputs import preprocess
from edgeface.images.labelled import Picture

LONGEST_SIDE = 1280  # larger pictures are reduced
GREY_SHARE = 0.3  # of colour pictures are shown without their colour, at full strength
FACE_OVERLAP = 0.4  # a proposal this near a face is one: the verifier corrects its box
MISS_OVERLAP = 0.25  # one this far from every label is not, even on part of a face


@dataclass(frozen=True)
class Samples:
    """Proposals with what the verifier should say of them."""

    descriptors: Floats  # (n, d)
    scores: Floats  # (n, 1) the scan's
    moves: Floats  # (n, 4) as `Verifier.correction`; NaN where there is no face
    yaw: Floats  # (n,) NaN where there is no face

    @property
    def is_face(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.moves[:, 0])

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def none(cls, features: int) -> Self:
        return cls(*(np.zeros(shape, np.float32) for shape in [(0, features), (0, 1), (0, 4), (0,)]))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Empty parts may have any number of features."""
        parts = [part for part in parts if len(part.yaw)] or [*parts[:1]] or [cls.none(0)]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class Variant:
    """A picture as the scan is shown it."""

    grey: Bytes
    chroma: Bytes
    min_size: float
    boxes: Floats  # (n, 4) the labels as centre, width and height in `grey`, as if no face were rolled
    yaw: Floats  # (n,)
    roll: Floats  # (n,) radians
    ignore: NDArray[np.bool_]

    def run(self, graph: Compiled) -> dict[str, Floats]:
        return graph(self.grey, self.chroma, np.array(self.min_size, np.float32))


def scanned_megapixels(picture: Picture) -> float:
    """The area of one variant."""
    width, height = upright_size(picture.path)
    return width * height * min(1, LONGEST_SIDE / max(width, height)) ** 2 / 1e6


def vary(
    pictures: Sequence[Picture], search: Search, count: int, strength: float, rng: np.random.Generator
) -> Iterator[Variant]:
    """Each picture rolled, mirrored, relit and scaled `count` times. Strength 0 only mirrors and scales."""
    for picture in pictures:
        luma, colour = planes(load_pixels(picture.path))
        image = Image.fromarray(np.maximum(preprocess(luma, search.inputs), 1))  # zero stands for outside
        side = max(image.size)
        size = min(side, LONGEST_SIDE)
        top, left = ((size - round(length * size / side)) // 2 for length in luma.shape)
        # A profile's labelled roll is mostly an artefact of its angles' order.
        own_roll = np.where(np.abs(picture.yaw) < 60, np.nan_to_num(picture.roll), 0)
        for _ in range(count):
            roll = random_roll(rng, search.shapes.most_roll) if rng.random() < strength else 0.0
            square = Square(image.width / 2, image.height / 2, side, roll, rng.random() < 0.5)
            grey = np.asarray(cut(image, square, size))[None, top : size - top, left : size - left]
            grey = relight(grey, rng, strength)[0].astype(np.uint8)
            coloured = colour is not None and rng.random() >= GREY_SHARE * strength
            chroma = _cut_chroma(colour if coloured else None, square, size, top, left)
            boxes = (square.locate(picture.boxes) + np.array([0.5, 0.5, 0, 0], np.float32)) * size
            boxes[:, :2] -= left, top
            min_size = default_min_size(search.sizes, min(grey.shape), NO_LIMIT) * 2 ** rng.uniform(
                -0.15, 1.35
            )
            sign = np.float32(-1 if square.mirrored else 1)
            rolls = np.radians(sign * (own_roll - roll), dtype=np.float32)
            yield Variant(grey, chroma, min_size, boxes, sign * picture.yaw, rolls, picture.ignore)


def _cut_chroma(chroma: Bytes | None, square: Square, size: int, top: int, left: int) -> Bytes:
    if chroma is None:
        return np.full((2, 1, 1), NEUTRAL, np.uint8)
    small = replace(square, x=chroma.shape[2] / 2, y=chroma.shape[1] / 2, side=max(chroma.shape[1:]))
    size, top, left = -(-size // CHROMA_STEP), top // CHROMA_STEP, left // CHROMA_STEP
    parts = np.array([cut(Image.fromarray(plane), small, size, NEUTRAL) for plane in chroma])
    return np.ascontiguousarray(parts[:, top : size - top, left : size - left])


def sort_proposals(
    proposed: Floats, labelled: Floats, ignore: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """For boxes as centre and size: the face that each proposal is on, or -1, and whether surely none."""
    if not len(labelled):
        return np.full(len(proposed), -1), np.ones(len(proposed), bool)
    overlap = overlaps(
        *(np.hstack([box[:, :2] - box[:, 2:] / 2, box[:, 2:]]) for box in (proposed, labelled))
    )
    within = (np.abs(proposed[:, None, :2] - labelled[:, :2]) < labelled[:, 2:] / 2).all(axis=2)
    doubtful = (within & ignore).any(axis=1)
    faces = np.where((overlap * ~ignore).max(axis=1) >= FACE_OVERLAP, (overlap * ~ignore).argmax(axis=1), -1)
    return faces, (overlap.max(axis=1) < MISS_OVERLAP) & ~doubtful


def moves_between(proposed: Floats, rotations: Floats, wanted: Floats) -> Floats:
    """What `verifier.correct` must be given to turn one box (centre, width, height) into the other."""
    heights, shift = proposed[:, 3:], (wanted[:, :2] - proposed[:, :2]) @ [1, 1j] / (rotations @ [1, 1j])
    return np.hstack([np.column_stack([shift.real, shift.imag]) / heights, np.log(wanted[:, 2:] / heights)])


def mine(
    pictures: Sequence[Picture],
    seed: Sequence[int],
    search: Search,
    proposals: Compiled,
    strength: float,
    variants: int = 1,
    most_negatives: float = math.inf,
) -> Samples:
    """Every proposal on a face, and from each variant of a picture the best-scored ones that are on none."""
    parts = []
    for variant in vary(pictures, search, variants, strength, np.random.default_rng(seed)):
        found = variant.run(proposals)
        faces, negative = sort_proposals(found["box"], variant.boxes, variant.ignore)
        order = np.argsort(-found["score"][:, 0])
        negative[order] &= np.cumsum(negative[order]) <= most_negatives
        on_face = faces >= 0
        moves, yaw = np.full((len(faces), 4), np.nan, np.float32), np.full(len(faces), np.nan, np.float32)
        moves[on_face] = moves_between(
            found["box"][on_face], found["rotation"][on_face], variant.boxes[faces[on_face]]
        )
        yaw[on_face] = variant.yaw[faces[on_face]]
        parts.append(Samples(found["descriptor"], found["score"], moves, yaw).take(on_face | negative))
    return Samples.join(parts)
