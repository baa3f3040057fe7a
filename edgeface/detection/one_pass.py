"""A search without a pyramid: coarser and coarser maps of one level answer for taller and taller faces.

Each coarse map is added to the next finer one, which so learns what surrounds a small face. Only a face
taller than `largest_face` needs another pass, on a much smaller level.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection import pyramid
from edgeface.detection.features import (
    Layer,
    Planes,
    Value,
    as_bytes_graph,
    filter_maps,
    filter_maps_graph,
    logarithm,
    logarithm_graph,
    shape_graph,
)
from edgeface.detection.terms import floats
from edgeface.detection.windows import ANCHOR, Grid, Searched, Shapes, Windows, windows, windows_graph
from edgeface.graphs.integers import from_bytes_graph, to_bytes, to_bytes_graph
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored

LEAST_SIDE = 1.01  # pixels of a level


@Stored("one_pass_search")
@dataclass(frozen=True)
class OnePassSearch:
    sizes: pyramid.Sizes
    shapes: Shapes
    knee: float  # filters see log(1 + grey / knee)
    chroma_stride: int  # the chroma is resampled to one value for so many pixels of a level
    down: tuple[tuple[Layer, ...], ...]  # to each map, from the finest
    up: tuple[Layer, ...]  # a map plus the coarser one's result -> descriptors; none for the coarsest
    grids: tuple[Grid, ...]  # one for each of `up`
    level_step: int  # pixels of a level to one of the next, each way
    # What logarithms are rounded to. With it nothing is interpolated, so that filters in whole numbers give
    # the same bits on every processor.
    log_step: float = 0.0

    def run(self, planes: Planes[Floats], limits: pyramid.Limits[float]) -> Searched[Floats]:
        sizes, step = self.sizes, self.level_step
        scale = np.float32(sizes.smallest_face) / np.float32(limits.min_size)
        scale = np.float32(np.clip(scale, LEAST_SIDE / limits.shorter_side, sizes.max_enlargement))
        level = scaled = (pyramid.sample_level if self.log_step else pyramid.interpolate_level)(
            planes.grey, scale
        )
        found: list[tuple[Floats, Floats]] = []
        while not found or scale * pyramid.tallest(sizes, limits) > sizes.largest_face / step:
            found += [(cells, anchors / scale) for cells, anchors in self._cells(level, planes.chroma)]
            level, scale = pyramid.pool(level, step), scale / step
        return Searched(scaled, planes, Windows(*map(np.vstack, zip(*found, strict=True))), _as_they_are)

    def run_graph(self, planes: Planes[Var], limits: pyramid.Limits[Var]) -> Searched[Var]:
        sizes, step, width = self.sizes, self.level_step, len(self.up[0].bias)
        scale = op.div(floats([sizes.smallest_face]), limits.min_size)
        scale = op.clip(scale, op.div(floats(LEAST_SIDE), limits.shorter_side), floats(sizes.max_enlargement))
        first = pyramid.sample_level_graph if self.log_step else pyramid.interpolate_level_graph
        scaled = first(planes.grey, scale)
        last_scale = op.div(floats(sizes.largest_face / step), pyramid.tallest_graph(sizes, limits))

        def search(scale: Var, level: Var, descriptors: Var, anchors: Var) -> list[Var]:
            level = pyramid.as_image(level)
            cells, places = zip(*self._cells_graph(level, planes.chroma), strict=True)
            return [
                op.div(scale, floats(step)),
                pyramid.pool_graph(level, step),
                op.concat([descriptors, *cells], axis=0),
                op.concat([anchors, op.div(op.concat(places, axis=0), scale)], axis=0),
            ]

        start = [scale, scaled, *(floats(np.zeros((0, columns))) for columns in (width, ANCHOR))]
        *_, cells, anchors = pyramid.loop(
            op.const([True]), start, search, lambda scale, *_: op.greater(scale, last_scale)
        )
        every = Windows(op.reshape(cells, op.const([-1, width])), op.reshape(anchors, op.const([-1, ANCHOR])))
        return Searched(scaled, planes, every, _as_they_are)

    def _cells(self, level: Floats, chroma: Floats | None) -> Iterator[Windows[Floats]]:
        maps = [logarithm(level, self.knee)]
        if self.log_step:
            maps[0] = to_bytes(maps[0], self.log_step) * np.float32(self.log_step)
        if chroma is not None:
            shape = [-(-side // self.chroma_stride) for side in level.shape[2:]]
            chroma = pyramid.resize(chroma, shape, nearest=bool(self.log_step))
        for layers in self.down:
            maps.append(filter_maps(layers, maps[-1], chroma))
        result = maps.pop()
        for layer, grid in zip(self.up[::-1], self.grids[::-1], strict=True):
            result = filter_maps([layer], add_coarser(maps.pop(), result), chroma)
            yield windows(grid, result)

    def _cells_graph(self, level: Var, chroma: Var | None) -> Iterator[Windows[Var]]:
        maps = [logarithm_graph(level, self.knee)]
        if self.log_step:
            maps[0] = from_bytes_graph(to_bytes_graph(maps[0], self.log_step), self.log_step)
        if chroma is not None:
            stride, mode = self.chroma_stride, "nearest" if self.log_step else "linear"
            padded = op.add(op.shape(level), op.const([0, 1, stride - 1, stride - 1]))
            chroma = op.resize(chroma, sizes=op.div(padded, op.const([1, 1, stride, stride])), mode=mode)
        for layers in self.down:
            maps.append(filter_maps_graph(layers, maps[-1], chroma))
        result, maker = maps.pop(), self.down[-1][-1]
        for layer, grid, layers in zip(self.up[::-1], self.grids[::-1], self.down[-2::-1], strict=True):
            finer = maps.pop()
            coarser = as_bytes_graph(result, maker, partial(_doubled_graph, shape_graph(finer, layers[-1])))
            result, maker = filter_maps_graph([layer], op.add(finer, coarser), chroma), layer
            yield windows_graph(grid, result, layer)


def add_coarser(finer: Floats, coarser: Floats) -> Floats:
    return finer + coarser.repeat(2, axis=2).repeat(2, axis=3)[..., : finer.shape[2], : finer.shape[3]]


def _doubled_graph(shape: Var, maps: Var) -> Var:
    return op.resize(maps, sizes=shape, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def _as_they_are(boxes: Value, _: Value) -> Value:
    return boxes
