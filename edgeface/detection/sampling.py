"""Read a picture's bytes only where they are needed, so that the cost hardly depends on its size or layout.

Every product and sum here is exact in float32, so all processors give the filters the same bytes.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.features import TONE_STEP, Luma, Planes, channels_first
from edgeface.detection.terms import floats, given_or, ints, to_int64
from edgeface.graphs import quantization
from edgeface.graphs.opset import op

Array = TypeVar("Array", NDArray[Any], Var)

NEUTRAL = 128  # the chroma of grey
_NO_CHROMA = np.full((2, 1, 1), NEUTRAL, np.uint8)
RGB = (0, 1, 2)
# Columns: what grey, red, green and blue each add to luma, to Cb and to Cr.
MIXING = np.array([[256, 77, 150, 29], [0, -43, -85, 128], [0, 128, -107, -21]], np.float32) / 256
PLAIN_TONES = (np.arange(256) / TONE_STEP).astype(np.int32)


class Picture(NamedTuple, Generic[Array]):
    """A graph's inputs. Graphs without a `channels` input take only a grey image."""

    image: Array  # uint8 (height, width), or (height, width, 3 or 4)
    chroma: Array | None = None  # uint8 (2, any, any): Cb and Cr for a grey image; in a graph, an Optional
    channels: Array | None = None  # int32 (3,): where red, green and blue lie in a pixel; by default RGB


def float_planes(given: Picture[NDArray[Any]]) -> Planes[Floats]:
    """All of a grey picture, for the searches and patches that interpolate."""
    colour = _NO_CHROMA if given.chroma is None else given.chroma
    return Planes(given.image.astype(np.float32)[None, None], colour.astype(np.float32)[None] - NEUTRAL)


def float_planes_graph(given: Picture[Var]) -> Planes[Var]:
    grey = op.cast(op.unsqueeze(given.image, op.const([0, 1])), to=np.float32)
    colour = op.unsqueeze(given_or(given.chroma, lambda: op.const(_NO_CHROMA)), op.const([0]))
    return Planes(grey, op.sub(op.cast(colour, to=np.float32), floats(NEUTRAL)))


class Sampler(NamedTuple, Generic[Array]):
    """A picture, ready to be read at any points."""

    flat: Array  # the image's bytes in one row
    sides: tuple[Array, Array]  # float: width and height
    last: tuple[Array, Array]  # float: x and y of a point in the last pixel
    strides: tuple[Array, Array]  # int32: bytes to the next column and to the next row
    channels: Array  # int32 (k, 1): the bytes of a pixel that count: one for grey, three for colour
    to_luma: Array  # (1, k)
    to_chroma: Array  # (2, k)
    chroma: Array | None  # as in `Picture`
    tones: Array  # int32 (256,): what the filters see for each luma, in `TONE_STEP`s
    # In a graph: whether to read other bytes than `flat`, and those. One value for both would be a copy.
    smoothed: tuple[Array, Array] | None = None


def sampler(given: Picture[NDArray[Any]]) -> Sampler[NDArray[Any]]:
    height, width, depth = np.atleast_3d(given.image).shape
    channels = np.array([0, *(RGB if given.channels is None else given.channels)], np.int32)
    used = slice(1, 4) if depth >= 3 else slice(1)
    return Sampler(
        given.image.ravel(),
        (np.array(width, np.float32), np.array(height, np.float32)),
        (np.array(width - 0.25, np.float32), np.array(height - 0.25, np.float32)),
        (np.array(depth, np.int32), np.array(width * depth, np.int32)),
        channels[used, None],
        MIXING[:1, used],
        MIXING[1:, used],
        given.chroma,
        PLAIN_TONES,
    )


def sampler_graph(given: Picture[Var]) -> Sampler[Var]:
    shape = op.cast(op.concat([op.shape(given.image), op.const([1])], axis=0), to=np.int32)
    height, width, depth = (op.gather(shape, op.const(axis)) for axis in range(3))
    start, end = (op.gather(ints(bounds), depth) for bounds in ([[0]] * 3 + [[1]] * 2, [[1]] * 3 + [[4]] * 2))
    sides = op.cast(width, to=np.float32), op.cast(height, to=np.float32)
    channels = op.concat([ints([0]), given_or(given.channels, lambda: ints(RGB))], axis=0)
    return Sampler(
        op.reshape(given.image, op.const([-1])),
        sides,
        (op.sub(sides[0], floats(0.25)), op.sub(sides[1], floats(0.25))),
        (depth, op.mul(width, depth)),
        op.reshape(op.slice(channels, start, end), op.const([-1, 1])),
        op.slice(floats(MIXING[:1]), start, end, ints([1])),
        op.slice(floats(MIXING[1:]), start, end, ints([1])),
        given.chroma,
        ints(PLAIN_TONES),
    )


# x and y in the picture, which broadcast to the points' shape. Each point is read from the pixel it lies in.
Points = tuple[Array, Array]


def hold(source: Sampler[NDArray[Any]], x: Floats, y: Floats) -> Points[NDArray[Any]]:
    """Move points into the picture."""
    return x.clip(0, source.last[0]), y.clip(0, source.last[1])


def hold_graph(source: Sampler[Var], x: Var, y: Var) -> Points[Var]:
    return op.clip(x, floats(0), source.last[0]), op.clip(y, floats(0), source.last[1])


def _offsets(points: Points[NDArray[Any]], strides: Sequence[Any]) -> NDArray[np.int32]:
    x, y = (values.astype(np.int32) * stride for values, stride in zip(points, strides, strict=True))
    return np.ravel(x + y)


def _offsets_graph(points: Points[Var], strides: Sequence[Var | None]) -> Var:
    x, y = (op.cast(values, to=np.int32) for values in points)
    x, y = (
        op.mul(values, stride) if stride else values for values, stride in zip((x, y), strides, strict=True)
    )
    return op.add(x, y)


def read(source: Sampler[NDArray[Any]], offsets: NDArray[np.int32]) -> Floats:
    """(k, n): the pixels that start at these bytes."""
    return np.asarray(source.flat[offsets + source.channels], np.float32)


def read_graph(source: Sampler[Var], offsets: Var) -> Var:
    """Offsets (..., 1, n) give pixels (..., k, n)."""
    indices = op.add(offsets, source.channels)
    every = op.reshape(indices, op.const([-1]))
    found = _of_bytes_graph(source, lambda flat: op.gather_elements(flat, every))  # far quicker than Gather
    return op.cast(op.reshape(found, op.shape(indices), allowzero=1), to=np.float32)


def _of_bytes_graph(source: Sampler[Var], use: Callable[[Var], Var]) -> Var:
    if source.smoothed is None:
        return use(source.flat)
    chosen, flat = source.smoothed
    return op.if_(chosen, then_branch=lambda: [use(flat)], else_branch=lambda: [use(source.flat)])[0]


def luma(source: Sampler[NDArray[Any]], points: Points[NDArray[Any]]) -> Floats:
    """(1, n)"""
    return np.asarray(source.to_luma @ read(source, _offsets(points, source.strides)), np.float32)


def pixels_graph(source: Sampler[Var], points: Points[Var]) -> Var:
    return read_graph(source, _offsets_graph(points, source.strides))


def _has_planes(source: Sampler[NDArray[Any]]) -> bool:
    return source.chroma is not None and len(source.channels) == 1


def chroma(source: Sampler[NDArray[Any]], points: Points[NDArray[Any]]) -> Floats:
    """Cb and Cr (2, n) around zero."""
    if not _has_planes(source):
        return np.asarray(source.to_chroma @ read(source, _offsets(points, source.strides)), np.float32)
    assert source.chroma is not None
    rows, columns = source.chroma.shape[1:]
    x, y = (
        at * (np.float32(n) / side) for at, n, side in zip(points, (columns, rows), source.sides, strict=True)
    )
    return np.asarray(source.chroma.reshape(2, -1)[:, _offsets((x, y), (1, columns))] - np.float32(NEUTRAL))


def planes_or_graph(
    source: Sampler[Var], from_planes: Callable[[Var], Var], from_pixels: Callable[[], Var]
) -> Var:
    """Only a grey image takes its chroma from planes."""
    if (planes := source.chroma) is None:
        return from_pixels()
    return op.if_(
        op.and_(op.optional_has_element(planes), op.less(source.strides[0], ints(3))),
        then_branch=lambda: [from_planes(op.optional_get_element(planes))],
        else_branch=lambda: [from_pixels()],
    )[0]


def from_planes_graph(source: Sampler[Var], planes: Var, points: Points[Var]) -> Var:
    """Cb and Cr (2, n) around zero."""
    columns, rows = (op.shape(planes, start=axis, end=axis + 1) for axis in (2, 1))
    x, y = (
        op.mul(at, op.div(op.cast(n, to=np.float32), side))
        for at, n, side in zip(points, (columns, rows), source.sides, strict=True)
    )
    offsets = op.reshape(_offsets_graph((x, y), (None, op.cast(columns, to=np.int32))), op.const([1, -1]))
    found = op.gather_elements(op.flatten(planes), op.concat([offsets, offsets], axis=0), axis=1)
    return op.sub(op.cast(found, to=np.float32), floats(NEUTRAL))


def tone(tones: NDArray[Any], levels: Floats) -> NDArray[Any]:
    """Look the nearest whole level up."""
    return np.asarray(tones[(levels + np.float32(0.5)).astype(np.int32)])


def level(source: Sampler[NDArray[Any]], scale: np.float32, stride: int) -> Planes[Floats]:
    """The picture at a scale, with even sides. Each luma is the mean of four pixels.

    The chroma has a value for every `stride` of them. A colour image's comes from pixels that the luma read.
    """
    columns, rows = (_quarter_points(side, scale) for side in source.sides)
    lines = mean_of_bytes(*source.flat.reshape(-1, int(source.strides[1]))[rows]).T
    picked = lines[columns[:, None] * source.strides[0] + source.channels].astype(np.float32)
    grey = np.tensordot(source.to_luma[0] / 2, picked.sum(axis=0), 1).T
    if _has_planes(source):
        x, y = (
            np.arange(0, side, stride, dtype=np.float32) + np.float32(stride / 2) for side in grey.T.shape
        )
        colour = chroma(source, hold(source, x / scale, y[:, None] / scale)).reshape(2, len(y), len(x))
    else:
        middles = slice(stride // 2 - 1, None, stride)
        colour = np.tensordot(source.to_chroma, picked[1, :, middles, middles], 1).swapaxes(1, 2)
    return Planes(np.asarray(grey[None, None], np.float32), colour[None])


def level_graph(source: Sampler[Var], scale: Var, stride: int) -> Luma:
    """Whole rows are quick to copy, so columns are picked after transposing."""
    sides = [_even_graph(op.mul(side, scale)) for side in source.sides]
    columns, rows = (_quarter_points_graph(side, scale) for side in sides)
    shape = to_int64(op.max([op.mul(source.strides[1], ints([-1, 1])), ints(-1)]))
    halves = op.split(rows, num_outputs=2)

    def lines(flat: Var) -> Var:
        whole_rows = op.reshape(flat, shape)
        return mean_of_bytes_graph(*(op.gather(whole_rows, half) for half in halves))

    starts = op.mul(op.unsqueeze(columns, op.const([1])), source.strides[0])
    lines_last = op.transpose(_of_bytes_graph(source, lines), perm=[2, 0, 1])
    picked = op.gather(lines_last, op.add(starts, source.channels))  # (2, k, columns, 1, rows)
    weights = op.mul(op.concat([source.to_luma] * 2, axis=1), floats(0.5))
    means = op.matmul(weights, op.cast(op.flatten(picked, axis=2), to=np.float32))

    def from_planes(planes: Var) -> Var:
        x, y = (
            op.div(op.range(floats(stride / 2), op.add(side, floats(stride / 2)), floats(stride)), scale)
            for side in sides
        )
        found = from_planes_graph(source, planes, hold_graph(source, x, op.unsqueeze(y, op.const([1]))))
        return op.reshape(
            op.transpose(found), op.concat([op.const([1]), op.shape(y), op.const([-1, 2])], axis=0)
        )

    def from_pixels() -> Var:
        first = stride // 2 - 1
        bounds = [1, first, first], [2**31] * 3, [0, 2, 4], [1, stride, stride]
        some = op.transpose(op.slice(picked, *map(op.const, bounds)), perm=[0, 3, 4, 2, 1])
        some = op.cast(op.squeeze(some, op.const([0])), to=np.float32)
        return op.matmul(some, op.transpose(source.to_chroma))

    colour = channels_first(planes_or_graph(source, from_planes, from_pixels))
    return Luma(op.reshape(means, op.gather(op.shape(picked), op.const([3, 2, 4]))), source.tones, colour)


_QUARTERS = np.array([[0.25], [0.75]], np.float32)


def _quarter_points(side: NDArray[Any], scale: np.float32) -> NDArray[np.int32]:
    """(2, n): the two pixels of the picture behind each of a level's, along one axis."""
    return ((np.arange(int(side * scale) // 2 * 2, dtype=np.float32) + _QUARTERS) / scale).astype(np.int32)


def _even_graph(side: Var) -> Var:
    return op.sub(side, op.mod(side, floats(2), fmod=1))


def _quarter_points_graph(side: Var, scale: Var) -> Var:
    numbers = op.range(floats(0), side, floats(1))
    return op.cast(op.div(op.add(numbers, floats(_QUARTERS)), scale), to=np.int32)


def mean_of_bytes(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Rounded down."""
    return ((first.astype(np.uint16) + second) // 2).astype(np.uint8)


def mean_of_bytes_graph(first: Var, second: Var) -> Var:
    total = op.add(quantization.dequantize_graph(first, 1), quantization.dequantize_graph(second, 1))
    return quantization.quantize_graph(total, 2 * quantization.UNTIED)
