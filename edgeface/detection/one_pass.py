"""A search without a pyramid: coarser and coarser maps of one level answer for taller and taller faces.

Each coarse map is added to the next finer one, which so learns what surrounds a small face. Only a face
taller than `largest_face` needs another pass, on a much smaller level.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection import pyramid, sampling
from edgeface.detection.exposure import Exposure, adjust, adjust_graph
from edgeface.detection.features import (
    Layer,
    Value,
    as_bytes_graph,
    filter_maps,
    filter_maps_graph,
    logarithm,
    logarithm_graph,
    shape_graph,
)
from edgeface.detection.sampling import Picture, float_planes, float_planes_graph
from edgeface.detection.terms import floats
from edgeface.detection.windows import (
    ANCHOR,
    Grid,
    SearchResult,
    Shapes,
    Windows,
    windows,
    windows_graph,
)
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.graphs.quantization import dequantize_graph, quantize, quantize_graph

LEAST_SIDE = 1.01  # pixels of a level


class Levels(NamedTuple, Generic[Value]):
    """How a search reads a picture."""

    planes: Any  # as in `SearchResult`
    first: Value
    inputs: Callable[[Value, Any], tuple[Value, Value]]  # a level and its scale -> logarithms and chroma
    reduce: Callable[[Value], Value]  # a level -> the next


@Stored("one_pass_search")
@dataclass(frozen=True)
class OnePassSearch:
    """Scales all of a grey picture that its caller has brightened and smoothed."""

    sizes: pyramid.Sizes
    shapes: Shapes
    knee: float  # filters see log(1 + grey / knee)
    chroma_stride: int  # the chroma is resampled to one value for so many pixels of a level
    down: tuple[tuple[Layer, ...], ...]  # to each map, from the finest
    up: tuple[Layer, ...]  # a map plus the coarser one's result -> descriptors; none for the coarsest
    grids: tuple[Grid, ...]  # one for each of `up`
    level_step: int  # pixels of a level to one of the next, each way
    # What logarithms are rounded to. With it nothing is interpolated, so that int8 filters give
    # the same bits on every processor.
    log_step: float = 0.0
    # A later pass answers only for faces above this share of `largest_face` in the pass before. With it, a
    # window proposes no face lower than it answers for. 0 for neither.
    handover: float = 0.0

    inputs: ClassVar[tuple[str, ...]] = ("chroma",)  # its graph's optional inputs, beside the limits

    @property
    def _next_least(self) -> Floats:
        """The lower bounds of the next pass's anchors, in this level's pixels."""
        return np.array([0, 0, 0, self.handover * self.sizes.largest_face, 0], np.float32)

    def run(self, picture: Picture[NDArray[Any]], limits: pyramid.Limits[float]) -> SearchResult[Floats]:
        sizes, step = self.sizes, self.level_step
        scale = pyramid.first_scale(sizes, limits.min_size)
        scale = np.float32(np.clip(scale, LEAST_SIDE / limits.shorter_side, sizes.max_enlargement))
        levels = self._levels(picture, scale)
        level, found, least = levels.first, list[tuple[Floats, Floats]](), np.zeros(ANCHOR, np.float32)
        while not found or scale * pyramid.tallest(sizes, limits) > sizes.largest_face / step:
            found += [
                (cells, np.maximum(anchors / scale, least))
                for cells, anchors in self._cells(*levels.inputs(level, scale))
            ]
            level, scale, least = levels.reduce(level), scale / step, self._next_least / scale
        return SearchResult(
            levels.first, levels.planes, Windows(*map(np.vstack, zip(*found, strict=True))), _as_they_are
        )

    def run_graph(self, picture: Picture[Var], limits: pyramid.Limits[Var]) -> SearchResult[Var]:
        sizes, step, width = self.sizes, self.level_step, len(self.up[0].bias)
        scale = pyramid.first_scale_graph(sizes, limits.min_size)
        scale = op.clip(scale, op.div(floats(LEAST_SIDE), limits.shorter_side), floats(sizes.max_enlargement))
        levels = self._levels_graph(picture, scale)
        last_scale = op.div(floats(sizes.largest_face / step), pyramid.tallest_graph(sizes, limits))

        def search(scale: Var, level: Var, least: Var, descriptors: Var, anchors: Var) -> list[Var]:
            level = pyramid.as_image(level)
            cells, places = zip(*self._cells_graph(*levels.inputs(level, scale)), strict=True)
            return [
                op.div(scale, floats(step)),
                levels.reduce(level),
                op.div(floats(self._next_least), scale),
                op.concat([descriptors, *cells], axis=0),
                op.concat([anchors, op.max([op.div(op.concat(places, axis=0), scale), least])], axis=0),
            ]

        start = [
            scale,
            levels.first,
            floats(np.zeros(ANCHOR)),
            *(floats(np.zeros((0, columns))) for columns in (width, ANCHOR)),
        ]
        *_, cells, anchors = pyramid.loop(
            op.const([True]), start, search, lambda scale, *_: op.greater(scale, last_scale)
        )
        every = Windows(op.reshape(cells, op.const([-1, width])), op.reshape(anchors, op.const([-1, ANCHOR])))
        return SearchResult(levels.first, levels.planes, every, _as_they_are)

    def _levels(self, picture: Picture[NDArray[Any]], scale: np.float32) -> Levels[Floats]:
        planes = grey, chroma = float_planes(picture)

        def inputs(level: Floats, _: np.float32) -> tuple[Floats, Floats]:
            assert chroma is not None
            logs, shape = (
                logarithm(level, self.knee),
                [-(-side // self.chroma_stride) for side in level.shape[2:]],
            )
            if self.log_step:
                logs = quantize(logs, self.log_step) * np.float32(self.log_step)
            return logs, pyramid.resize(chroma, shape, nearest=bool(self.log_step))

        first = (pyramid.sample_level if self.log_step else pyramid.interpolate_level)(grey, scale)
        return Levels(planes, first, inputs, partial(pyramid.pool, step=self.level_step))

    def _levels_graph(self, picture: Picture[Var], scale: Var) -> Levels[Var]:
        planes = grey, chroma = float_planes_graph(picture)

        def inputs(level: Var, _: Var) -> tuple[Var, Var]:
            assert chroma is not None
            logs, stride = logarithm_graph(level, self.knee), self.chroma_stride
            if self.log_step:
                logs = dequantize_graph(quantize_graph(logs, self.log_step), self.log_step)
            padded = op.add(op.shape(level), op.const([0, 1, stride - 1, stride - 1]))
            sizes = op.div(padded, op.const([1, 1, stride, stride]))
            return logs, op.resize(chroma, sizes=sizes, mode="nearest" if self.log_step else "linear")

        first = (pyramid.sample_level_graph if self.log_step else pyramid.interpolate_level_graph)(
            grey, scale
        )
        return Levels(planes, first, inputs, partial(pyramid.pool_graph, step=self.level_step))

    def _cells(self, logs: Floats, chroma: Floats) -> Iterator[Windows[Floats]]:
        maps = [logs]
        for layers in self.down:
            maps.append(filter_maps(layers, maps[-1], chroma))
        result = maps.pop()
        for layer, grid in zip(self.up[::-1], self.grids[::-1], strict=True):
            result = filter_maps([layer], add_coarser(maps.pop(), result), chroma)
            yield windows(grid, result)

    def _cells_graph(self, logs: Var, chroma: Var) -> Iterator[Windows[Var]]:
        maps = [logs]
        for layers in self.down:
            maps.append(filter_maps_graph(layers, maps[-1], chroma))
        result, maker = maps.pop(), self.down[-1][-1]
        for layer, grid, layers in zip(self.up[::-1], self.grids[::-1], self.down[-2::-1], strict=True):
            finer = maps.pop()
            coarser = as_bytes_graph(result, maker, partial(_doubled_graph, shape_graph(finer, layers[-1])))
            result, maker = filter_maps_graph([layer], op.add(finer, coarser), chroma), layer
            yield windows_graph(grid, result, layer)


@Stored("sampled_search")
@dataclass(frozen=True, kw_only=True)
class SampledSearch(OnePassSearch):
    """Reads only the pixels that it needs, of a grey or colour picture as it comes."""

    exposure: Exposure

    inputs: ClassVar[tuple[str, ...]] = ("chroma", "channels")

    def _levels(self, picture: Picture[NDArray[Any]], scale: np.float32) -> Levels[Floats]:
        source = adjust(self.exposure, sampling.sampler(picture))
        stride, half = self.chroma_stride, self.level_step // 2
        logs = quantize(logarithm(source.tones, self.knee), self.log_step) * np.float32(self.log_step)

        def inputs(level: Floats, scale: np.float32) -> tuple[Floats, Floats]:
            y, x = (
                np.arange(0, side, stride, dtype=np.float32) + np.float32(stride / 2)
                for side in level.shape[2:]
            )
            chroma = sampling.chroma(source, sampling.hold(source, x / scale, y[:, None] / scale))
            return sampling.tone(logs, level).reshape(level.shape), chroma.reshape(1, 2, len(y), len(x))

        first = sampling.level(source, scale)
        return Levels(source, first, inputs, lambda level: pyramid.pool(level[..., ::half, ::half]))

    def _levels_graph(self, picture: Picture[Var], scale: Var) -> Levels[Var]:
        """Its levels are transposed until they are bytes."""
        source, stride = adjust_graph(self.exposure, sampling.sampler_graph(picture)), self.chroma_stride
        logs = quantize_graph(logarithm_graph(source.tones, self.knee), self.log_step)

        def inputs(level: Var, scale: Var) -> tuple[Var, Var]:
            shape = op.shape(level, start=2)
            toned = op.transpose(op.reshape(sampling.tone_graph(logs, level), shape))
            ends = op.add(op.cast(shape, to=np.float32), floats(stride / 2))
            x, y = (
                op.range(floats(stride / 2), op.gather(ends, op.const(n)), floats(stride)) for n in (0, 1)
            )
            points = sampling.hold_graph(
                source, op.div(x, scale), op.div(op.unsqueeze(y, op.const([1])), scale)
            )
            cells = op.concat([op.const([1, 2]), op.shape(y), op.const([-1])], axis=0)
            chroma = op.reshape(sampling.chroma_graph(source, points), cells)
            return dequantize_graph(op.unsqueeze(toned, op.const([0, 1])), self.log_step), chroma

        def reduce(level: Var) -> Var:
            starts, ends, steps = (op.const([number] * 2) for number in (0, 2**31, self.level_step // 2))
            return pyramid.pool_graph(op.slice(level, starts, ends, op.const([2, 3]), steps))

        return Levels(source, sampling.level_graph(source, scale), inputs, reduce)


def add_coarser(finer: Floats, coarser: Floats) -> Floats:
    return finer + coarser.repeat(2, axis=2).repeat(2, axis=3)[..., : finer.shape[2], : finer.shape[3]]


def _doubled_graph(shape: Var, maps: Var) -> Var:
    return op.resize(maps, sizes=shape, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def _as_they_are(boxes: Value, _: Value) -> Value:
    return boxes
