"""Fit the last step: projections that discount how one person's pictures vary."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.comparison import unit
from edgeface.graphs.opset import op
from edgeface.recognition.learned.alignment import CROPS, FRAMING, lattice, placement
from edgeface.recognition.learned.embedding import Describer, Embedding, Projection, describe_graph, embed
from edgeface.recognition.learned.locator import locate_graph
from edgeface.recognition.quantised import quantise
from export.recognition.augmentation import add_glasses, augment, relight, shrink
from export.recognition.compiled import batched
from export.recognition.components.projection import leading, scatter
from export.recognition.faces import Faces

# For the network's description and for the edges: the dimensions kept, the share of the likeness, and what is
# added to the scatter within people, as a share of its mean variance.
DIMENSIONS, SHARES, RIDGES = (128, 128), (0.6, 0.4), (0.1, 0.1)
# How much the studio's pictures count in that scatter.
STUDIO = 0.1

_CROP = lattice(FRAMING.side, FRAMING.side) / np.float32(FRAMING.side / 2)


def describe(faces: Faces, describer: Describer) -> list[Floats]:
    """Both descriptions of each face, with landmarks from the locator, as on the device."""
    piece = batched(
        lambda crops: op.concat(
            describe_graph(crops, locate_graph(crops, describer.locator), describer), axis=1
        ),
        CROPS,
    )
    return np.hsplit(piece(faces.crops[:, None]), [len(describer.network.bias)])


def varied(faces: Faces, rng: Generator, augmented: float = 0.0, dark_glasses: float = 0.0) -> Faces:
    """A copy in which these shares of the faces are augmented, or small and in dark glasses."""
    crops, (a, b) = faces.crops.copy(), placement(faces.landmarks)
    for index, chance in enumerate(rng.random(len(faces))):
        if chance < augmented + dark_glasses:
            face = crops[index].astype(np.float32)
            places, landmarks = ((points - b[index]) / a[index] for points in (_CROP, faces.landmarks[index]))
            if chance < augmented:
                augment(face[None], places[None], landmarks[None], rng)
            else:
                add_glasses(face, places, landmarks, rng, dark=True)
            shrink(face, rng)
            crops[index] = face.clip(0, 255)
    return Faces(crops, faces.landmarks, faces.persons)


def at_a_camera(faces: Faces, seed: int) -> Faces:
    """A copy as one made-up camera would show all of them: in its light, at its size, compressed."""
    crops, (a, b) = faces.crops.copy(), placement(faces.landmarks)
    for index, crop in enumerate(crops):
        face, rng = crop.astype(np.float32), np.random.default_rng(seed)
        relight(face[None], ((_CROP - b[index]) / a[index])[None], rng)
        for _ in range(2):  # a crop has about twice the pixels that the network sees
            shrink(face, rng)
        crop[:] = face.clip(0, 255)
    return Faces(crops, faces.landmarks, faces.persons)


def fit_embedding(
    descriptions: list[Floats], persons: NDArray[np.str_], studio: list[Floats], sitters: NDArray[np.str_]
) -> Embedding:
    """Everyone has several faces. A face's quality is how like its person's others it is expected to be.

    `studio` describes other people at one camera, in set poses. Without it, half-turned strangers look alike.
    """
    numbers, sitter_numbers = (np.unique(names, return_inverse=True)[1] for names in (persons, sitters))
    projections = []
    for rows, posed, dimensions, share, ridge in zip(
        descriptions, studio, DIMENSIONS, SHARES, RIDGES, strict=True
    ):
        # Fisher's discriminant, where what sets the studio apart counts as variation within a person.
        means, centre = _means(rows, numbers), rows.mean(axis=0)
        nuisance = scatter(posed - _means(posed, sitter_numbers)) + scatter(posed.mean(axis=0)[None] - centre)
        within = scatter(rows - means) + STUDIO * nuisance
        within += ridge * within.diagonal().mean() * np.eye(len(within))
        weights = quantise(leading(scatter(means - centre), within, dimensions).astype(np.float32))
        projections.append(Projection(weights, centre @ weights.expanded(), share))
    vectors = embed(descriptions, Embedding(tuple(projections), np.zeros(0, np.float32)))
    others = _means(vectors, numbers) * np.bincount(numbers)[numbers, None] - vectors
    likeness = (vectors * unit(others)).sum(axis=1, keepdims=True)
    # People with more pictures have a surer mean, which says nothing of the face.
    target = likeness - _means(likeness, numbers) + likeness.mean()
    return Embedding(tuple(projections), _regress(descriptions, target[:, 0]))


def _means(rows: Floats, persons: NDArray[np.intp]) -> Floats:
    """For each row, the mean of its person's rows."""
    means = np.array([rows[persons == person].mean(axis=0) for person in range(persons.max() + 1)])
    return means[persons]


def _regress(descriptions: list[Floats], target: Floats) -> Floats:
    """Ridge regression, with the bias as the last row."""
    rows = np.hstack(descriptions)
    centre = rows.mean(axis=0)
    covariance = scatter(rows - centre)
    covariance += 0.3 * np.diag(covariance.diagonal() + 1e-9)
    slopes = np.linalg.solve(covariance, (rows - centre).T @ target / len(rows))
    return np.append(slopes, target.mean() - centre @ slopes)[:, None].astype(np.float32)
