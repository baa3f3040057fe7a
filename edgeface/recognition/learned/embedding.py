"""From a crop to a short vector of length 1, in which pictures of one person lie close.

The network knows a person across cameras and years. Edges around the facial components keep the fine detail
that it passes over, which tells apart people at one camera. The vector joins a projection of each.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.comparison import Thresholds
from edgeface.graphs.opset import op
from edgeface.recognition.components.embedding import Reduction, reduce_graph
from edgeface.recognition.features import features_model
from edgeface.recognition.learned.alignment import FRAMING, lattice, placement_graph, sample_graph
from edgeface.recognition.learned.locator import locate_graph
from edgeface.recognition.learned.network import Network, Window, network_graph
from edgeface.recognition.quantised import Quantised
from edgeface.recognition.values import affine, compact, floats, integers, reshape, unit

WINDOW = Window(56, 48, (14, 10, 50, 38))
PLACES = lattice(WINDOW.height, WINDOW.width)


@dataclass(frozen=True)
class Describer:
    locator: Network
    network: Network
    reductions: tuple[Reduction, ...]


@dataclass(frozen=True)
class Projection:
    weights: Quantised  # (numbers of a description, dimensions)
    centre: Floats  # (dimensions,) where it puts the mean face
    share: float  # of the likeness of two vectors


@dataclass(frozen=True)
class Embedding:
    projections: tuple[Projection, ...]  # one for each description
    quality: Floats  # (numbers of all descriptions + 1, 1); the last row is the bias


def describe_graph(crops: Var, landmarks: Var, describer: Describer) -> list[Var]:
    """Two descriptions: the network's mean answer to the face and its mirror image, and the edges."""
    face = sample_graph(crops, placement_graph(landmarks), PLACES)
    both = op.concat([face, op.gather(face, integers(*range(WINDOW.width)[::-1]), axis=3)], axis=1)
    answers = network_graph(reshape(both, -1, 1, *PLACES.shape), describer.network, WINDOW)
    mean = op.reduce_mean(reshape(answers, -1, 2, len(describer.network.bias)), integers(1), keepdims=0)
    edges = [reduce_graph(crops, reshape(landmarks, -1, 10), part) for part in describer.reductions]
    return [mean, op.concat(edges, axis=1)]


def embed(descriptions: list[Floats], embedding: Embedding) -> Floats:
    parts = []
    for rows, projection in zip(descriptions, embedding.projections, strict=True):
        projected = rows @ projection.weights.expanded() - projection.centre
        parts.append(projected * projection.share**0.5 / np.linalg.norm(projected, axis=1, keepdims=True))
    return np.hstack(parts)


def embed_graph(descriptions: list[Var], embedding: Embedding) -> Var:
    parts = []
    for rows, projection in zip(descriptions, embedding.projections, strict=True):
        projected = op.gemm(rows, compact(projection.weights), floats(-projection.centre))
        parts.append(op.mul(unit(projected), floats(projection.share**0.5)))
    return op.concat(parts, axis=1)


def learned_model(describer: Describer, embedding: Embedding, thresholds: Thresholds) -> onnx.ModelProto:
    def describe(crops: Var) -> tuple[Var, Var, Var]:
        landmarks = locate_graph(crops, describer.locator)
        descriptions = describe_graph(crops, landmarks, describer)
        quality = affine(op.concat(descriptions, axis=1), embedding.quality)
        return (
            landmarks,
            embed_graph(descriptions, embedding),
            reshape(op.clip(quality, floats(0), floats(1)), -1),
        )

    return features_model(describe, FRAMING, thresholds)
