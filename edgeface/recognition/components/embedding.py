"""From a located face to a short vector of length 1, in which pictures of one person lie close."""

from dataclasses import dataclass

from spox import Var

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.recognition.components.patches import Patches, describe_graph
from edgeface.recognition.quantised import Quantised
from edgeface.recognition.values import compact, floats, reshape, unit


@Stored("principal components")
@dataclass(frozen=True)
class Reduction:
    """The principal components of each patch."""

    patches: Patches
    bases: Quantised  # (patches, size, kept)


@dataclass(frozen=True)
class Embedding:
    reductions: tuple[Reduction, ...]
    projection: Quantised  # (all that the reductions keep, dimensions)
    centre: Floats  # (dimensions,) where the projection puts the mean face


def reduce_graph(crops: Var, landmarks: Var, reduction: Reduction) -> Var:
    """The patches' coordinates, joined: (n, patches * kept)."""
    count, _, kept = reduction.bases.values.shape
    by_patch = op.transpose(describe_graph(crops, landmarks, reduction.patches), perm=(1, 0, 2))
    coordinates = op.matmul(by_patch, compact(reduction.bases))
    return reshape(op.transpose(coordinates, perm=(1, 0, 2)), -1, count * kept)


def embed_graph(crops: Var, landmarks: Var, embedding: Embedding) -> Var:
    joined = op.concat([reduce_graph(crops, landmarks, part) for part in embedding.reductions], axis=1)
    return unit(op.gemm(joined, compact(embedding.projection), floats(-embedding.centre)))
