"""Fit the locator, the projections and the background people from labelled pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.comparison import unit
from edgeface.errors import DataError
from edgeface.images import load_grey
from edgeface.images.labelled import Picture
from edgeface.recognition.components.embedding import reduce_graph
from edgeface.recognition.components.locator import CROPS, FRAMING, LANDMARKS, locate_graph
from edgeface.recognition.components.model import SPACES, ComponentModel, Space
from edgeface.recognition.components.patches import (
    COMPONENT_PLACES,
    FACE_PLACE,
    Patches,
    edge_and_line_filters,
)
from edgeface.recognition.crop import frames
from edgeface.recognition.quantised import quantise
from export.recognition.compiled import batched, cropper
from export.recognition.components.augmentation import jitter, other_camera, tilt
from export.recognition.components.locator import fit_locator
from export.recognition.components.projection import Identities, fit_projection, fit_reduction

PATCHES = {
    "components": Patches(COMPONENT_PLACES, 1.0, 20, 4, edge_and_line_filters()),
    "face": Patches(FACE_PLACE, 2.8, 54, 10, edge_and_line_filters()),
}
# The whole face is one vector of length 1 beside fourteen such vectors.
WEIGHTS = {"components": 1.0, "face": 2.0}
LEAST_HEIGHT = 36


@dataclass(frozen=True)
class Sizes:
    """How much is kept. The defaults fill about 1.5 MB."""

    per_component: int = 64
    per_face: int = 256
    combined: int = 224
    components: int = 160
    face: int = 128
    background: int = 800


@dataclass(frozen=True)
class Faces:
    crops: Floats  # (n, 1, SIDE, SIDE)
    landmarks: Floats  # (n, 10) as labelled
    persons: NDArray[np.str_]  # (n,) empty where unknown
    sources: NDArray[np.str_]  # (n,) the picture's top folder


def cut_faces(pictures: Sequence[Picture], rng: np.random.Generator) -> Faces:
    """Every face that has landmarks and is large enough, cut by a slightly wrong box."""
    crop, parts = cropper(FRAMING), []
    for picture in pictures:
        labelled = np.isfinite(picture.landmarks).all(axis=(1, 2))
        usable = labelled & ~picture.ignore & (picture.boxes[:, 3] >= LEAST_HEIGHT)
        if usable.any():
            grey = load_grey(picture.path)
            boxes = jitter(picture.boxes[usable], grey.shape, rng)
            centres, half_sides = frames(boxes, FRAMING)
            landmarks = ((picture.landmarks[usable] - centres) / half_sides).reshape(-1, 10)
            sources = np.full(len(boxes), picture.name.rpartition("/")[0].partition("/")[0])
            parts.append((crop(grey, boxes), landmarks, np.array(picture.persons)[usable], sources))
    if not parts:
        raise DataError(f"no face has five landmarks and is at least {LEAST_HEIGHT} px high")
    return Faces(*map(np.concatenate, zip(*parts, strict=True)))


def mirror(landmarks: Floats) -> Floats:
    return (landmarks.reshape(-1, 5, 2)[:, [1, 0, 2, 4, 3]] * np.array([-1, 1], np.float32)).reshape(-1, 10)


def fit_model(faces: Faces, sizes: Sizes, rng: np.random.Generator) -> ComponentModel:
    """Faces of known people teach the projections; the others supply the background."""
    known = faces.persons != ""
    if known.all() or not known.any():
        raise DataError("this needs faces with a person, for the projections, and without, as background")
    locator = fit_locator(*_varied(faces, rng), rng)
    locate = batched(partial(locate_graph, locator=locator), CROPS)

    crops = np.concatenate([faces.crops[known], [other_camera(crop, rng) for crop in faces.crops[known]]])
    landmarks = locate(crops)
    _, first, persons = np.unique(faces.persons[known], return_index=True, return_inverse=True)
    identities = Identities(
        np.tile(persons, 2), np.unique(faces.sources[known][first], return_inverse=True)[1]
    )
    others = faces.crops[rng.permutation(np.flatnonzero(~known))[: sizes.background]]
    views = [(crops, landmarks), (crops[..., ::-1], mirror(landmarks)), (others, locate(others))]

    reductions, reduced = {}, {}
    for name, kept in (("components", sizes.per_component), ("face", sizes.per_face)):
        reductions[name] = fit_reduction(crops, landmarks, PATCHES[name], kept, WEIGHTS[name])
        reduce = batched(partial(reduce_graph, reduction=reductions[name]), CROPS, LANDMARKS)
        reduced[name] = [reduce(*view) for view in views]

    spaces = {}
    for name, parts in SPACES.items():
        rows, mirrored, background = map(np.hstack, zip(*(reduced[part] for part in parts), strict=True))
        projection = fit_projection(rows, mirrored, identities, getattr(sizes, name))
        centre = (rows.mean(axis=0) + mirrored.mean(axis=0)) / 2 @ projection
        background = background @ projection - centre
        spaces[name] = Space(quantise(projection), centre, quantise(unit(background)))
    return ComponentModel(locator, reductions, spaces)


def _varied(faces: Faces, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Half of the faces mirrored, a quarter tilted, and a third as another camera would see them."""
    flipped = rng.random(len(faces.crops)) < 0.5
    crops = np.where(flipped[:, None, None, None], faces.crops[..., ::-1], faces.crops)
    for index in np.flatnonzero(rng.random(len(crops)) < 1 / 3):
        crops[index] = other_camera(crops[index], rng)
    landmarks = np.where(flipped[:, None], mirror(faces.landmarks), faces.landmarks)
    for index in np.flatnonzero(rng.random(len(crops)) < 1 / 4):
        crops[index], landmarks[index] = tilt(crops[index], landmarks[index], rng.uniform(-35, 35))
    return crops, landmarks
