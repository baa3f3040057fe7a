"""Boxes as centre x, centre y, width and height: enclosing, suppression and clipping."""

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.tables import Table, affine
from edgeface.detection.terms import floats, mix, sides_graph
from edgeface.graphs.opset import op

ALL, LOWEST = 2**31 - 1, -1e9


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
    """`scores` is (n, 1), and `most` an int64 (1,). No more are kept, and none that scores under `LOWEST`."""
    chosen = op.non_max_suppression(
        op.unsqueeze(boxes, op.const([0])),
        op.reshape(scores, op.const([1, 1, -1])),
        most or op.const([ALL]),
        floats([overlap]),
        floats([LOWEST]),
        center_point_box=1,
    )
    return op.gather(chosen, op.const(2), axis=1)


# On this grid float32 subtracts exactly, so x + width never passes the border by a rounding error.
_GRID = 16


def clip(boxes: Floats, image: NDArray[np.uint8]) -> Floats:
    """The part of each box that lies inside the picture, as corners for `from_corners`."""
    return np.round(np.clip(_corners(boxes), 0, _GRID * np.tile(image.shape[1::-1], 2))).astype(np.float32)


def clip_graph(found: Table, image: Var) -> Var:
    """Of a table's `upright` boxes."""
    limit = mix(sides_graph(image), _GRID * np.eye(2)[:, [1, 0, 1, 0]])
    return op.round(op.min([op.relu(affine(lambda row: _corners(row.upright), found)), limit]))


def _corners(boxes: Floats) -> Floats:
    centres, halves = boxes[:, :2] * _GRID, boxes[:, 2:] * (_GRID // 2)
    return np.hstack([centres - halves, centres + halves])


def from_corners(corners: Floats) -> Floats:
    """x, y, width and height."""
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]) * np.float32(1 / _GRID)
