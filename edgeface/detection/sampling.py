"""Read a picture's bytes only where they are needed, so that the cost hardly depends on its size or layout.

Every product and sum here is exact in float32, so all processors give the filters the same bytes.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.features import BOTH_SIGNS, TONE_STEP, Luma, Planes
from edgeface.detection.terms import floats, given_or, ints, sides_graph
from edgeface.graphs import quantization
from edgeface.graphs.opset import op

Array = TypeVar("Array", NDArray[Any], Var)

NEUTRAL = 128  # the chroma of grey
_NO_CHROMA = np.full((2, 1, 1), NEUTRAL, np.uint8)
RGB = (0, 1, 2)
# Columns: what grey, red, green and blue each add to luma, to Cb and to Cr.
MIXING = np.array([[256, 77, 150, 29], [0, -43, -85, 128], [0, 128, -107, -21]], np.float32) / np.float32(256)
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


class Sampler(NamedTuple):
    """A picture, ready to be read at any points."""

    flat: NDArray[np.uint8]  # the image's bytes in one row
    sides: Floats  # width and height
    strides: NDArray[np.int32]  # bytes to the next column and to the next row
    channels: NDArray[np.int32]  # (k, 1): the bytes of a pixel that count: one for grey, three for colour
    mixing: Floats  # (3, k): those columns of `MIXING`
    planes: NDArray[np.uint8] | None  # a grey image's chroma
    tones: NDArray[np.int32]  # (256,): what the filters see for each luma, in `TONE_STEP`s


class GraphSampler(NamedTuple):
    """A `Sampler` in the shapes that save the most nodes."""

    rows: Var  # (height, bytes)
    flat: Var
    sides: Var  # height and width
    last: tuple[Var, Var]  # x and y of a point in the last pixel
    strides: tuple[Var, Var]
    channels: Var  # (k, 1, 1)
    to_luma: Var  # (1, k)
    to_mean: Var  # (1, 2k): the luma of two pixels
    to_chroma: Var  # (k, 4): with both signs
    planes: tuple[Var, Var] | None  # whether to read them, and the Optional
    tones: Var  # (1, 256)
    # Whether to read other bytes than `rows`, and those. One value for both would be a copy.
    smoothed: tuple[Var, Var] | None = None


_GREY, _COLOUR = slice(1), slice(1, 4)  # columns of `MIXING`
_INSIDE = 0.25  # how far a point is held from the far borders


def sampler(given: Picture[NDArray[Any]]) -> Sampler:
    height, width, depth = np.atleast_3d(given.image).shape
    channels = np.array([0, *(RGB if given.channels is None else given.channels)], np.int32)
    used = _COLOUR if depth >= 3 else _GREY
    return Sampler(
        given.image.ravel(),
        np.array([width, height], np.float32),
        np.array([depth, width * depth], np.int32),
        channels[used, None],
        MIXING[:, used],
        given.chroma if depth < 3 else None,
        PLAIN_TONES,
    )


def sampler_graph(given: Picture[Var]) -> GraphSampler:
    def weights(used: slice) -> list[Var]:
        to_luma, to_chroma = MIXING[:1, used], MIXING[1:, used]
        return list(map(floats, (to_luma, np.tile(to_luma / 2, 2), to_chroma.T @ BOTH_SIGNS)))

    def colour() -> list[Var]:
        channels = given_or(
            given.channels,
            lambda: ints(np.reshape(RGB, (3, 1, 1))),
            lambda order: op.reshape(order, op.const([3, 1, 1])),
        )
        return [channels, *weights(_COLOUR), op.const(False)]

    def grey() -> list[Var]:
        has_planes = op.optional_has_element(given.chroma) if given.chroma else op.const(False)
        return [ints([[[0]]]), *weights(_GREY), has_planes]

    shape = op.shape(op.reshape(given.image, op.const([0, 0, -1])), start=1)
    width, depth = op.split(op.cast(shape, to=np.int32), num_outputs=2)
    channels, to_luma, to_mean, to_chroma, has_planes = op.if_(
        op.greater(depth, ints(2)), then_branch=colour, else_branch=grey
    )
    sides = sides_graph(given.image)
    return GraphSampler(
        op.reshape(given.image, op.const([0, -1])),
        op.reshape(given.image, op.const([-1])),
        sides,
        x_and_y(op.sub(sides, floats(_INSIDE))),
        (depth, op.mul(width, depth)),
        channels,
        to_luma,
        to_mean,
        to_chroma,
        (has_planes, given.chroma) if given.chroma else None,
        ints([PLAIN_TONES]),
    )


def x_and_y(sides: Var) -> tuple[Var, Var]:
    """The scalars in a height and a width."""
    return op.gather(sides, op.const(1)), op.gather(sides, op.const(0))


# x and y in the picture, which broadcast to the points' shape. Each point is read from the pixel it lies in.
Points = tuple[Array, Array]


def hold(source: Sampler, x: Floats, y: Floats) -> Points[NDArray[Any]]:
    """Move points into the picture."""
    right, bottom = source.sides - np.float32(_INSIDE)
    return x.clip(0, right), y.clip(0, bottom)


def hold_graph(source: GraphSampler, x: Var, y: Var) -> Points[Var]:
    return op.clip(x, floats(0), source.last[0]), op.clip(y, floats(0), source.last[1])


def _offsets(points: Points[NDArray[Any]], strides: Any) -> NDArray[np.int32]:
    x, y = (values.astype(np.int32) * stride for values, stride in zip(points, strides, strict=True))
    return np.ravel(x + y)


def _offsets_graph(points: Points[Var], strides: Sequence[Var | None]) -> Var:
    x, y = (op.cast(values, to=np.int32) for values in points)
    x, y = (
        op.mul(values, stride) if stride else values for values, stride in zip((x, y), strides, strict=True)
    )
    return op.add(x, y)


def read(source: Sampler, offsets: NDArray[np.int32]) -> Floats:
    """(k, n): the pixels that start at these bytes."""
    return np.asarray(source.flat[offsets + source.channels], np.float32)


def read_graph(source: GraphSampler, offsets: Var) -> Var:
    """Offsets (m, n) give pixels (k, m, n)."""
    indices = op.add(offsets, source.channels)
    every = op.reshape(indices, op.const([-1]))
    # Gather is far slower.
    found = _of_bytes_graph(source, lambda _, flat: op.gather_elements(flat, every))
    return op.cast(op.reshape(found, op.shape(indices), allowzero=1), to=np.float32)


def _of_bytes_graph(source: GraphSampler, use: Callable[[Var, Var], Var]) -> Var:
    """`use` gets the bytes in rows and in one row."""
    if source.smoothed is None:
        return use(source.rows, source.flat)
    chosen, rows = source.smoothed
    return op.if_(
        chosen,
        then_branch=lambda: [use(rows, op.reshape(rows, op.const([-1])))],
        else_branch=lambda: [use(source.rows, source.flat)],
    )[0]


def luma(source: Sampler, points: Points[NDArray[Any]]) -> Floats:
    """(1, n)"""
    return np.asarray(source.mixing[:1] @ read(source, _offsets(points, source.strides)), np.float32)


def pixels_graph(source: GraphSampler, points: Points[Var]) -> Var:
    return read_graph(source, _offsets_graph(points, source.strides))


def luma_graph(source: GraphSampler, pixels: Var, plus: float = 0) -> Var:
    """(1, n) of pixels (k, ...)."""
    return op.gemm(source.to_luma, op.flatten(pixels), floats(plus) if plus else None)


def chroma(source: Sampler, points: Points[NDArray[Any]]) -> Floats:
    """Cb and Cr (2, n) around zero."""
    if source.planes is None:
        return np.asarray(source.mixing[1:] @ read(source, _offsets(points, source.strides)), np.float32)
    rows, columns = source.planes.shape[1:]
    x, y = (
        at * (np.float32(n) / side) for at, n, side in zip(points, (columns, rows), source.sides, strict=True)
    )
    return np.asarray(source.planes.reshape(2, -1)[:, _offsets((x, y), (1, columns))] - np.float32(NEUTRAL))


def chroma_graph(
    source: GraphSampler, from_planes: Callable[[Var], Var], from_pixels: Callable[[], Var]
) -> Var:
    """Bytes, from floats of both signs."""
    if source.planes is None:
        return quantization.quantize_graph(from_pixels(), 1)
    chosen, planes = source.planes
    (found,) = op.if_(
        chosen,
        then_branch=lambda: [from_planes(op.optional_get_element(planes))],
        else_branch=lambda: [from_pixels()],
    )
    return quantization.quantize_graph(found, 1)


def from_planes_graph(source: GraphSampler, planes: Var, points: Points[Var]) -> Var:
    """(4, n): Cb and Cr with both signs."""
    shape = op.shape(planes, start=1)
    scales = x_and_y(op.div(op.cast(shape, to=np.float32), source.sides))
    x, y = map(op.mul, points, scales)
    offsets = _offsets_graph((x, y), (None, op.cast(x_and_y(shape)[0], to=np.int32)))
    offsets = op.flatten(offsets, axis=0)
    found = op.gather_elements(op.flatten(planes), op.concat([offsets, offsets], axis=0), axis=1)
    centred = op.sub(op.cast(found, to=np.float32), floats(NEUTRAL))
    return op.matmul(floats(BOTH_SIGNS.T), centred)


def tone(tones: NDArray[Any], levels: Floats) -> NDArray[Any]:
    """Look the nearest whole level up."""
    return np.asarray(tones[(levels + np.float32(0.5)).astype(np.int32)])


def level(source: Sampler, scale: np.float32, stride: int) -> Planes[Floats]:
    """The picture at a scale, with even sides. Each luma is the mean of four pixels.

    The chroma has a value for every `stride` of them. A colour image's comes from pixels that the luma read.
    """
    columns, rows = (_quarter_points(side, scale) for side in source.sides)
    lines = mean_of_bytes(*source.flat.reshape(-1, int(source.strides[1]))[rows]).T
    picked = lines[columns[:, None] * source.strides[0] + source.channels].astype(np.float32)
    grey = np.tensordot(source.mixing[0] / 2, picked.sum(axis=0), 1).T
    if source.planes is not None:
        x, y = (
            np.arange(0, side, stride, dtype=np.float32) + np.float32(stride / 2) for side in grey.T.shape
        )
        colour = chroma(source, hold(source, x / scale, y[:, None] / scale)).reshape(2, len(y), len(x))
    else:
        middles = slice(stride // 2 - 1, None, stride)
        colour = np.tensordot(source.mixing[1:], picked[1, :, middles, middles], 1).swapaxes(1, 2)
    return Planes(np.asarray(grey[None, None], np.float32), colour[None])


def level_graph(source: GraphSampler, scale: Var, stride: int) -> Luma:
    """Whole rows are quick to copy, so columns are picked after transposing."""
    sides = op.mul(source.sides, scale)
    width, height = x_and_y(op.sub(sides, op.mod(sides, floats(2), fmod=1)))
    columns = _quarter_points_graph(width, scale, _QUARTERS[..., None, None])
    rows = _quarter_points_graph(height, scale, _QUARTERS)
    halves = [op.gather(rows, op.const(half)) for half in (0, 1)]

    def lines(whole_rows: Var, _: Var) -> Var:
        return mean_of_bytes_graph(*(op.gather(whole_rows, half) for half in halves))

    lines_last = op.transpose(_of_bytes_graph(source, lines))
    starts = op.add(op.mul(columns, source.strides[0]), source.channels)
    picked = op.gather(lines_last, starts)  # (2, k, 1, columns, rows)
    means = op.gemm(source.to_mean, op.cast(op.flatten(picked, axis=2), to=np.float32), floats(0.5))

    def from_planes(planes: Var) -> Var:
        x, y = (
            op.div(op.range(floats(stride / 2), op.add(side, floats(stride / 2)), floats(stride)), scale)
            for side in (width, height)
        )
        found = from_planes_graph(source, planes, hold_graph(source, x, op.unsqueeze(y, op.const([1]))))
        return op.reshape(
            op.transpose(found), op.concat([op.const([1]), op.shape(y), op.const([-1, 4])], axis=0)
        )

    def from_pixels() -> Var:
        """onnxruntime slices and transposes quickly only while whole lines stay together."""
        first = stride // 2 - 1
        some = op.slice(starts, *map(op.const, ([1, first], [2**31] * 2, [0, 3], [1, stride])))
        some = op.transpose(op.squeeze(some, op.const([0])), perm=[1, 2, 0])
        some = op.transpose(op.gather(lines_last, some), perm=[0, 3, 1, 2])  # (1, rows, columns, k)
        some = op.slice(some, *map(op.const, ([first], [2**31], [1], [stride])))
        return op.matmul(op.cast(some, to=np.float32), source.to_chroma)

    return Luma(
        means, op.shape(picked, start=2), source.tones, chroma_graph(source, from_planes, from_pixels)
    )


_QUARTERS = np.array([[0.25], [0.75]], np.float32)


def _quarter_points(side: NDArray[Any], scale: np.float32) -> NDArray[np.int32]:
    """(2, n): the two pixels of the picture behind each of a level's, along one axis."""
    return ((np.arange(int(side * scale) // 2 * 2, dtype=np.float32) + _QUARTERS) / scale).astype(np.int32)


def _quarter_points_graph(side: Var, scale: Var, quarters: Floats) -> Var:
    numbers = op.range(floats(0), side, floats(1))
    return op.cast(op.div(op.add(numbers, floats(quarters)), scale), to=np.int32)


def mean_of_bytes(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Rounded down."""
    return ((first.astype(np.uint16) + second) // 2).astype(np.uint8)


def mean_of_bytes_graph(first: Var, second: Var) -> Var:
    total = op.add(quantization.dequantize_graph(first, 1), quantization.dequantize_graph(second, 1))
    return quantization.quantize_graph(total, 2 * quantization.UNTIED)
