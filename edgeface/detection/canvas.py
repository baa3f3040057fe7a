"""A search of every octave, for filters that know one octave of face heights, as those of release 0.1.0 do.

The levels are packed into one canvas, so that each filter runs once a picture. The first lies at the top
left; its halvings stand in a row below it.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection import pyramid
from edgeface.detection.features import (
    FilterBank,
    Planes,
    filter_maps,
    filter_maps_graph,
    logarithm,
    logarithm_graph,
)
from edgeface.detection.sampling import Picture, float_planes, float_planes_graph
from edgeface.detection.terms import column, floats, mix, to_int64
from edgeface.detection.windows import Grid, Marker, SearchResult, Shapes, windows, windows_graph
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored


@Stored("canvas_search")
@dataclass(frozen=True)
class CanvasSearch:
    sizes: pyramid.Sizes
    shapes: Shapes
    gap: int  # black pixels between levels
    front_end: FilterBank  # sees the canvas halved
    grid: Grid

    inputs: ClassVar[tuple[str, ...]] = ()

    def run(self, picture: Picture[NDArray[Any]], limits: pyramid.Limits[float]) -> SearchResult[Floats]:
        scale = np.float32(min(self.sizes.smallest_face / limits.min_size, self.sizes.max_enlargement))
        grey, due = pyramid.shrink(float_planes(picture).grey, scale)
        before = np.array(grey.shape[2:], np.float32)
        after = np.maximum(np.round(before * due), 1)
        excess = 2 * pyramid.NUDGE / self.sizes.largest_face * scale * pyramid.tallest(self.sizes, limits)
        count = max(0, math.floor(math.log2(excess)))
        canvas, origins = pack(pyramid.resize(grey, after.astype(int).tolist()), count, self.gap)
        scales = (scale / due * after / before)[::-1] * 0.5 ** np.arange(count + 1, dtype=np.float32)[:, None]

        def to_picture(boxes: Floats, proposed: Floats) -> Floats:
            past = np.maximum(proposed[:, None, :2], 0) + self.gap / 2 >= origins
            level = past.all(axis=2).sum(axis=1) - 1
            moved = np.hstack([boxes[:, :2] - origins[level], boxes[:, 2:]])
            return np.asarray(moved / np.tile(scales[level], 2), np.float32)

        maps = filter_maps(self.front_end.layers, logarithm(pyramid.pool(canvas), self.front_end.knee), None)
        return SearchResult(Planes(canvas), windows(self.grid, maps), to_picture)

    def run_graph(
        self, picture: Picture[Var], limits: pyramid.Limits[Var], mark: Marker = op.identity
    ) -> SearchResult[Var]:
        wanted = op.div(floats([self.sizes.smallest_face]), limits.min_size)
        scale = op.min([wanted, floats(self.sizes.max_enlargement)])
        grey, due = pyramid.shrink_graph(float_planes_graph(picture).grey, scale)
        before = op.cast(op.shape(grey, start=2), to=np.float32)
        after = op.max([op.round(op.mul(before, due)), floats(1)])
        grey = op.resize(grey, sizes=op.concat([op.const([1, 1]), to_int64(after)], axis=0), mode="linear")
        excess = op.mul(floats(2 * pyramid.NUDGE / self.sizes.largest_face), scale)
        excess = op.mul(excess, pyramid.tallest_graph(self.sizes, limits))
        count = op.relu(op.floor(op.div(op.log(excess), floats(math.log(2)))))
        canvas, origins, shrink = pack_graph(grey, count, self.gap)
        first = op.mul(op.div(scale, due), op.div(after, before))
        scales = op.mul(op.gather(first, op.const([1, 0, 1, 0])), shrink)

        def to_picture(boxes: Var, proposed: Var) -> Var:
            points = op.unsqueeze(
                op.add(op.relu(column(proposed, 0, 2)), floats(self.gap / 2)), op.const([1])
            )
            past = op.cast(op.greater_or_equal(points, origins), to=np.float32)
            passed = op.reduce_sum(op.reduce_min(past, op.const([2]), keepdims=0), op.const([1]), keepdims=0)
            level = to_int64(op.sub(passed, floats(1)))
            return op.div(
                op.sub(boxes, mix(op.gather(origins, level), np.eye(2, 4))), op.gather(scales, level)
            )

        logs = logarithm_graph(pyramid.pool_graph(mark(canvas)), self.front_end.knee)
        maps = filter_maps_graph(self.front_end.layers, logs, None)
        cells = windows_graph(self.grid, maps, self.front_end.layers[-1], op.shape(maps, start=2))
        return SearchResult(Planes(canvas), cells, to_picture)


def pack(grey: Floats, count: int, gap: int) -> tuple[Floats, Floats]:
    """The canvas of a level and `count` halvings, and the x and y (levels, 2) of each on it."""
    levels = [grey]
    for _ in range(count):
        levels.append(pyramid.pool(levels[-1]))
    lefts = np.cumsum([0, 0, *(level.shape[3] + gap for level in levels[1:])])
    tops = [0, *[grey.shape[2] + gap] * count]
    height = sum(level.shape[2] + gap for level in levels[:2])
    canvas = np.zeros((1, 1, height, max(grey.shape[3] + gap, lefts[-1])), np.float32)
    for level, left, top in zip(levels, lefts, tops, strict=False):
        canvas[..., top : top + level.shape[2], left : left + level.shape[3]] = level
    return canvas, np.array([lefts[:-1], tops], np.float32).T


def pack_graph(grey: Var, count: Var, gap: int) -> tuple[Var, Var, Var]:
    """Also returns each level's scale (levels, 1) relative to the first."""
    index = op.range(floats(0), op.squeeze(op.add(count, floats(1))), floats(1))
    shrink = op.unsqueeze(op.pow(floats(0.5), index), op.const([1]))
    in_row = op.unsqueeze(op.min([index, floats(1)]), op.const([1]))
    sizes = op.add(op.ceil(op.mul(op.cast(op.shape(grey, start=2), to=np.float32), shrink)), floats(gap))
    row_sizes, first_size = op.mul(sizes, in_row), op.gather(sizes, op.const(0))
    height = to_int64(op.reduce_max(column(row_sizes, 0), op.const([0]), keepdims=0))
    lefts = op.cumsum(column(row_sizes, 1), op.const(0), exclusive=1)
    origins = op.concat([lefts, op.mul(in_row, op.gather(first_size, op.const(0)))], axis=1)

    def append_level(level: Var, row: Var, left: Var) -> list[Var]:
        level = pyramid.pool_graph(level)
        below = op.sub(height, op.shape(level, start=2, end=3))
        pads = op.concat([op.const([0] * 6), below, op.const([gap])], axis=0)
        return [level, op.concat([row, op.pad(level, pads)], axis=3), op.sub(left, floats(1))]

    def some(*state: Var) -> Var:
        return op.greater(state[-1], floats(0))

    empty = op.constant_of_shape(op.concat([op.const([1, 1]), height, op.const([0])], axis=0))
    row = pyramid.as_image(pyramid.loop(some(count), [grey, empty, count], append_level, some)[1])
    width = op.max([op.add(op.shape(grey, start=3), op.const(gap)), op.shape(row, start=3)])

    def widen(part: Var, below: int) -> Var:
        right = op.sub(width, op.shape(part, start=3))
        return op.pad(part, op.concat([op.const([0] * 6 + [below]), right], axis=0))

    return op.concat([widen(grey, gap), widen(row, 0)], axis=2), origins, shrink
