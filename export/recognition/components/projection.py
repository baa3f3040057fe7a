"""Learn from people with several photographs which differences between faces tell people apart."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from edgeface.common.arrays import Floats
from edgeface.recognition.components.embedding import Reduction
from edgeface.recognition.components.locator import CROPS, LANDMARKS
from edgeface.recognition.components.patches import Patches, describe_graph
from edgeface.recognition.quantised import quantise
from export.recognition.compiled import batched

# Added to the scatter within people, as a share of its mean variance.
RIDGE = 0.05
# How far a face's difference from its mirror image is discounted. It tells people apart, but a turned head
# or a light from one side produces it too.
ASYMMETRY = 0.3


@dataclass(frozen=True)
class Identities:
    """Who is in each of n pictures, and which collection it comes from."""

    persons: NDArray[np.int64]  # (n,) from 0, without gaps
    sources: NDArray[np.int64]  # (people,)


def fit_reduction(crops: Floats, landmarks: Floats, patches: Patches, kept: int, weight: float) -> Reduction:
    described = batched(partial(describe_graph, patches=patches), CROPS, LANDMARKS)(crops, landmarks)
    bases = [leading(scatter(rows - rows.mean(axis=0)), None, kept) for rows in described.swapaxes(0, 1)]
    return Reduction(patches, quantise(np.array(bases, np.float32) * np.float32(weight)))


def fit_projection(faces: Floats, mirrored: Floats, identities: Identities, dimensions: int) -> Floats:
    """Fisher's discriminant (features, dimensions), from rows for n faces and for their mirror images.

    A mirrored person counts as another person. What sets one collection apart from the rest is its camera, so
    that counts as variation within a person.
    """
    members = (identities.persons == np.arange(len(identities.sources))[:, None]).astype(np.float32)
    within, between = ASYMMETRY * scatter((faces - mirrored) / 2), 0 * scatter(faces[:1])
    for rows in (faces, mirrored):
        means = members @ rows / members.sum(axis=1, keepdims=True)
        cameras = np.array(
            [means[identities.sources == source].mean(axis=0) for source in identities.sources]
        )
        within += scatter(rows - means[identities.persons]) / 2 + scatter(cameras - means.mean(axis=0))
        between += scatter(means - cameras)
    within += RIDGE * within.diagonal().mean() * np.eye(len(within))
    return leading(between, within, dimensions).astype(np.float32)


def scatter(rows: Floats) -> NDArray[np.float64]:
    return np.asarray(rows.T @ rows / len(rows), np.float64)


def leading(
    matrix: NDArray[np.float64], metric: NDArray[np.float64] | None, count: int
) -> NDArray[np.float64]:
    """Eigenvectors as columns, largest first, with fixed signs so that runs repeat."""
    vectors = eigh(matrix, metric, subset_by_index=(len(matrix) - count, len(matrix) - 1))[1][:, ::-1]
    return np.asarray(vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)]))
