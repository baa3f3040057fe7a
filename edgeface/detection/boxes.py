"""Boxes as centre x, centre y, width and height: enclosing, suppression and clipping."""

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.terms import floats, to_int64
from edgeface.graphs.opset import op

DROPPED = -1e9  # a score


def enclose(boxes: Floats, rotations: Floats) -> Floats:
    """The upright boxes around rolled faces, which are taken for ellipses."""
    sizes = boxes[:, 2:]
    return np.hstack([boxes[:, :2], np.hypot(sizes * rotations[:, :1], sizes[:, ::-1] * rotations[:, 1:])])


def suppress(boxes: Floats, scores: Floats, overlap: float) -> NDArray[np.intp]:
    """The rows, best first, that no better box overlaps by more than this share of their union."""
    low, high = boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2
    areas = boxes[:, 2] * boxes[:, 3]
    kept, waiting = [], np.argsort(-scores.ravel(), kind="stable")
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        shared = np.maximum(np.minimum(high[best], high[waiting]) - np.maximum(low[best], low[waiting]), 0)
        area = shared.prod(axis=1)
        waiting = waiting[area <= overlap * (areas[best] + areas[waiting] - area)]
    return np.array(kept, np.intp)


def suppress_graph(boxes: Var, scores: Var, overlap: float, most: Var | None = None) -> Var:
    """`scores` is (n, 1). Only the `most` best are kept, and none that is `DROPPED`."""
    chosen = op.non_max_suppression(
        op.unsqueeze(boxes, op.const([0])),
        op.reshape(scores, op.const([1, 1, -1])),
        op.const([2**31 - 1]) if most is None else op.reshape(to_int64(most), op.const([1])),
        floats([overlap]),
        floats([DROPPED]),
        center_point_box=1,
    )
    return op.gather(chosen, op.const(2), axis=1)


# On this grid float32 subtracts exactly, so x + width never passes the border by a rounding error.
_GRID = 16


def clip(boxes: Floats, image: NDArray[np.uint8]) -> Floats:
    """x, y, width and height of the part of each box that lies inside the picture."""
    limit = np.array(image.shape[1::-1], np.float32)
    low, high = (
        np.round(_GRID * np.clip(boxes[:, :2] + half, 0, limit))
        for half in (-boxes[:, 2:] / 2, boxes[:, 2:] / 2)
    )
    return np.asarray(np.hstack([low, high - low]) / _GRID, np.float32)


def clip_graph(boxes: Var, image: Var) -> Var:
    limit = op.cast(op.gather(op.shape(image), op.const([1, 0, 1, 0])), to=np.float32)
    corners = op.relu(op.gemm(boxes, floats(_GRID * np.kron([[1, 1], [-0.5, 0.5]], np.eye(2)))))
    corners = op.round(op.min([corners, op.mul(limit, floats(_GRID))]))
    return op.gemm(corners, floats(np.kron([[1, -1], [0, 1]], np.eye(2)) / _GRID))
