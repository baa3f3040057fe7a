"""A search without a pyramid: coarser and coarser maps of one level answer for taller and taller faces.

Each coarse map is added to the next finer one, which so learns what surrounds a small face. Only a face
taller than `largest_face` needs another pass, on a much smaller level.
"""

from collections.abc import Callable, Iterator, Sequence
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
    channels_first,
    channels_last,
    filter_maps,
    filter_maps_graph,
    log_table,
    logarithm,
    logarithm_graph,
    rows_and_columns_graph,
    space_to_depth_graph,
)
from edgeface.detection.sampling import Picture, float_planes, float_planes_graph
from edgeface.detection.terms import floats
from edgeface.detection.windows import (
    ANCHOR,
    Grid,
    Marker,
    SearchResult,
    Shapes,
    Windows,
    windows,
    windows_graph,
)
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.graphs.quantization import dequantize_graph, quantize, quantize_graph


class Levels(NamedTuple, Generic[Value]):
    """How a search reads a picture."""

    planes: Any  # as in `SearchResult`
    first: list[Value]  # what is kept of the first level, if anything
    reduce: Callable[[Value], Value]  # from that, what is kept of the next
    # A scale and what is kept -> the first layers, the logarithms in the form that they take, and the chroma
    inputs: Callable[..., tuple[Sequence[Layer], Value, Value]]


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
    least_side: ClassVar[float] = 1.01  # pixels of a level

    @property
    def _next_least(self) -> Floats:
        """The lower bounds of the next pass's anchors, in its level's pixels."""
        return np.array([0, 0, 0, self.handover * self.sizes.largest_face / self.level_step, 0], np.float32)

    def run(self, picture: Picture[NDArray[Any]], limits: pyramid.Limits[float]) -> SearchResult[Floats]:
        sizes, step = self.sizes, self.level_step
        scale = pyramid.first_scale(sizes, limits.min_size)
        scale = np.float32(np.clip(scale, self.least_side / limits.shorter_side, sizes.max_enlargement))
        levels = self._levels(picture, scale)
        kept, found, least = levels.first, list[tuple[Floats, Floats]](), np.zeros(ANCHOR, np.float32)
        while not found or scale * pyramid.tallest(sizes, limits) > sizes.largest_face / step:
            found += [
                (cells, np.divide(np.maximum(anchors, least), scale, dtype=np.float32))
                for cells, anchors in self._cells(*levels.inputs(scale, *kept))
            ]
            kept, scale, least = list(map(levels.reduce, kept)), scale / step, self._next_least
        return SearchResult(levels.planes, Windows(*map(np.vstack, zip(*found, strict=True))), _as_they_are)

    def run_graph(
        self, picture: Picture[Var], limits: pyramid.Limits[Var], mark: Marker = op.identity
    ) -> SearchResult[Var]:
        sizes, step, width = self.sizes, self.level_step, len(self.up[0].bias)
        scale = pyramid.first_scale_graph(sizes, limits.min_size)
        scale = op.clip(
            scale, op.div(floats(self.least_side), limits.shorter_side), floats(sizes.max_enlargement)
        )
        levels = self._levels_graph(picture, scale)
        last_scale = op.div(floats(sizes.largest_face / step), pyramid.tallest_graph(sizes, limits))

        def search(descriptors: Var, anchors: Var, scale: Var, least: Var, *kept: Var) -> list[Var]:
            layers, logs, chroma = levels.inputs(scale, *kept)
            cells, places = zip(*self._cells_graph(layers, mark(logs), chroma, least), strict=True)
            return [
                op.concat([descriptors, *cells], axis=0),
                op.concat([anchors, op.div(op.concat(places, axis=0), scale)], axis=0),
                op.div(scale, floats(step)),
                op.identity(floats(self._next_least)),
                *map(levels.reduce, kept),
            ]

        none = (floats(np.zeros((0, columns))) for columns in (width, ANCHOR))
        start = [*none, scale, floats(np.zeros(ANCHOR)), *levels.first]
        cells, anchors, *_ = pyramid.loop(
            op.const([True]), start, search, lambda *state: op.greater(state[2], last_scale)
        )
        every = Windows(op.reshape(cells, op.const([-1, width])), op.reshape(anchors, op.const([-1, ANCHOR])))
        return SearchResult(levels.planes, every, _as_they_are)

    def _levels(self, picture: Picture[NDArray[Any]], scale: np.float32) -> Levels[Floats]:
        planes = grey, chroma = float_planes(picture)

        def inputs(_: np.float32, level: Floats) -> tuple[Sequence[Layer], Floats, Floats]:
            assert chroma is not None
            logs, shape = (
                logarithm(level, self.knee),
                [-(-side // self.chroma_stride) for side in level.shape[2:]],
            )
            if self.log_step:
                logs = quantize(logs, self.log_step) * np.float32(self.log_step)
            return self.down[0], logs, pyramid.resize(chroma, shape, nearest=bool(self.log_step))

        first = (pyramid.sample_level if self.log_step else pyramid.interpolate_level)(grey, scale)
        return Levels(planes, [first], partial(pyramid.pool, step=self.level_step), inputs)

    def _levels_graph(self, picture: Picture[Var], scale: Var) -> Levels[Var]:
        planes = grey, chroma = float_planes_graph(picture)

        def inputs(_: Var, level: Var) -> tuple[Sequence[Layer], Var, Var]:
            assert chroma is not None
            level = pyramid.as_image(level)
            logs, stride = logarithm_graph(level, self.knee), self.chroma_stride
            if self.log_step:
                logs = dequantize_graph(quantize_graph(logs, self.log_step), self.log_step)
            padded = op.add(op.shape(level), op.const([0, 1, stride - 1, stride - 1]))
            sizes = op.div(padded, op.const([1, 1, stride, stride]))
            return (
                self.down[0],
                logs,
                op.resize(chroma, sizes=sizes, mode="nearest" if self.log_step else "linear"),
            )

        first = (pyramid.sample_level_graph if self.log_step else pyramid.interpolate_level_graph)(
            grey, scale
        )
        return Levels(
            planes,
            [first],
            lambda level: pyramid.pool_graph(pyramid.as_image(level), self.level_step),
            inputs,
        )

    def _cells(self, first: Sequence[Layer], logs: Floats, chroma: Floats) -> Iterator[Windows[Floats]]:
        maps = [logs]
        for layers in first, *self.down[1:]:
            maps.append(filter_maps(layers, maps[-1], chroma))
        result = maps.pop()
        for layer, grid in zip(self.up[::-1], self.grids[::-1], strict=True):
            result = filter_maps([layer], add_coarser(maps.pop(), result), chroma)
            yield windows(grid, result)

    def _cells_graph(
        self, first: Sequence[Layer], logs: Var, chroma: Var, least: Var
    ) -> Iterator[Windows[Var]]:
        maps = [logs]
        for layers in first, *self.down[1:]:
            maps.append(filter_maps_graph(layers, maps[-1], chroma))
        result, maker = maps.pop(), self.down[-1][-1]
        for layer, grid, layers in zip(self.up[::-1], self.grids[::-1], self.down[-2::-1], strict=True):
            sides = rows_and_columns_graph(finer := maps.pop(), layers[-1])
            coarser = as_bytes_graph(result, maker, partial(_doubled_graph, sides, len(maker.bias)))
            result, maker = filter_maps_graph([layer], op.add(finer, coarser), chroma), layer
            yield windows_graph(grid, result, layer, sides, least)


@Stored("sampled_search")
@dataclass(frozen=True, kw_only=True)
class SampledSearch(OnePassSearch):
    """Reads only the pixels that it needs, of a grey or colour picture as it comes."""

    exposure: Exposure

    inputs: ClassVar[tuple[str, ...]] = ("chroma", "channels")
    least_side: ClassVar[float] = 2.01

    def _levels(self, picture: Picture[NDArray[Any]], scale: np.float32) -> Levels[Floats]:
        source, stride = adjust(self.exposure, sampling.sampler(picture)), self.chroma_stride
        logs = log_table(self.knee, self.log_step)[source.tones] * np.float32(self.log_step)

        def inputs(scale: np.float32) -> tuple[Sequence[Layer], Floats, Floats]:
            level, chroma = sampling.level(source, scale, stride)
            assert chroma is not None
            return self.down[0], sampling.tone(logs, level), chroma

        return Levels(source, [], np.asarray, inputs)

    def _levels_graph(self, picture: Picture[Var], scale: Var) -> Levels[Var]:
        source, stride = adjust_graph(self.exposure, sampling.sampler_graph(picture)), self.chroma_stride

        def inputs(scale: Var) -> tuple[Sequence[Layer], Var, Var]:
            level = sampling.level_graph(source, op.squeeze(scale, op.const([0])), stride)
            assert level.chroma is not None
            return *space_to_depth_graph(self.down[0], level, self.knee, self.log_step), level.chroma

        return Levels(source, [], op.identity, inputs)


def add_coarser(finer: Floats, coarser: Floats) -> Floats:
    return finer + coarser.repeat(2, axis=2).repeat(2, axis=3)[..., : finer.shape[2], : finer.shape[3]]


def _doubled_graph(sides: Var, channels: int, maps: Var) -> Var:
    """Each cell twice, and then each row. A Resize would copy one number at a time."""
    cells = op.concat([channels_last(maps)] * 2, axis=3)
    doubled = op.reshape(op.concat([cells] * 2, axis=2), op.const([1, -1, 0, channels]))
    return channels_first(op.slice(doubled, op.const([0, 0]), sides, op.const([1, 2])))


def _as_they_are(boxes: Value, _: Value) -> Value:
    return boxes
