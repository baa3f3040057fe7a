"""The sizes of face that are sought, and scaling a picture so that the filters see them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.terms import floats
from edgeface.graphs.opset import op, unknown_ranks
from edgeface.graphs.parts import Stored

NO_LIMIT = 1e9
Number = TypeVar("Number", float, Var)


@Stored("sizes")
@dataclass(frozen=True)
class Sizes:
    """Face heights. The picture is scaled so that `min_size` becomes `smallest_face`."""

    smallest_face: float  # in the pixels of a level
    largest_face: float  # taller ones need a further level
    max_enlargement: float
    frame_filling: float  # the tallest face sought, in shorter sides of the picture
    default_min_share: float  # the default `min_size`, in shorter sides,
    default_min_range: tuple[float, float]  # kept within these numbers of the picture's pixels
    # Past the least default `min_size`, `smallest_face` grows to this, which it reaches at twice that size. A
    # coarser level is cheap, and its few samples show a face less well. 0 for no growth.
    grown_face: float = 0.0
    # A thumbnail costs little to search: the default is at most this share of its shorter side, or else
    # this number of pixels.
    thumbnail_min: tuple[float, float] | None = None


class Limits(NamedTuple, Generic[Number]):
    """Of one call, in the picture's pixels."""

    min_size: Number
    max_size: Number
    shorter_side: Number


def first_scale(sizes: Sizes, min_size: float) -> np.float32:
    slope, offset, bounds = _growth(sizes)
    return np.float32(np.clip(np.float32(min_size) * slope + offset, *bounds) / np.float32(min_size))


def first_scale_graph(sizes: Sizes, min_size: Var) -> Var:
    slope, offset, bounds = _growth(sizes)
    return op.div(
        op.clip(op.add(op.mul(min_size, floats([slope])), floats(offset)), *map(floats, bounds)), min_size
    )


def _growth(sizes: Sizes) -> tuple[np.float32, np.float32, Floats]:
    least, most = sizes.smallest_face, sizes.grown_face or sizes.smallest_face
    slope = (most - least) / sizes.default_min_range[0]
    return np.float32(slope), np.float32(2 * least - most), np.array([least, most], np.float32)


def tallest(sizes: Sizes, limits: Limits[float]) -> float:
    return min(limits.max_size, sizes.frame_filling * limits.shorter_side)


def tallest_graph(sizes: Sizes, limits: Limits[Var]) -> Var:
    return op.min([limits.max_size, op.mul(floats(sizes.frame_filling), limits.shorter_side)])


def default_min_size(sizes: Sizes, shorter_side: float, max_size: float) -> float:
    least, most = sizes.default_min_range
    if sizes.thumbnail_min:
        max_size = min(max_size, max(sizes.thumbnail_min[0] * shorter_side, sizes.thumbnail_min[1]))
    return min(max(least, sizes.default_min_share * shorter_side), most, max_size)


def default_min_size_graph(sizes: Sizes, shorter_side: Var, max_size: Var) -> Var:
    if sizes.thumbnail_min:
        share, least = map(floats, sizes.thumbnail_min)
        max_size = op.min([max_size, op.max([op.mul(share, shorter_side), least])])
    by_side = op.mul(floats(sizes.default_min_share), shorter_side)
    return op.min([op.clip(by_side, *map(floats, sizes.default_min_range)), max_size])


def pool(grey: Floats, step: int = 2) -> Floats:
    """Means of squares of pixels over the last two axes; those at the far borders may be cut short."""
    for axis in -2, -1:
        starts = np.arange(0, grey.shape[axis], step)
        counts: Floats = np.diff(starts, append=grey.shape[axis]).astype(np.float32)
        grey = np.divide(np.add.reduceat(grey, starts, axis), counts if axis == -1 else counts[:, None])
    return grey


def pool_graph(grey: Var, step: int = 2) -> Var:
    return op.average_pool(grey, kernel_shape=[step] * 2, strides=[step] * 2, ceil_mode=1)


def interpolate(grey: Floats, positions: NDArray[np.floating], axis: int) -> Floats:
    """Linear samples along one axis. Pixel i lies at position i, and the ends are held."""
    positions = np.clip(positions, 0, grey.shape[axis] - 1)
    low = positions.astype(int)
    share = np.expand_dims(positions - low, tuple(range(1, -axis))).astype(np.float32)
    high = np.minimum(low + 1, grey.shape[axis] - 1)
    return np.asarray((1 - share) * grey.take(low, axis) + share * grey.take(high, axis), np.float32)


def resize(planes: Floats, shape: Sequence[int], scale: float | None = None, nearest: bool = False) -> Floats:
    """Resample the last two axes. The scale is by default the one that fills the shape."""
    if planes.shape[-2:] == tuple(shape):  # whatever the scale, as in onnxruntime
        return planes
    for axis in -2, -1:
        factor = np.float32(scale or shape[axis] / planes.shape[axis])
        places = (np.arange(shape[axis], dtype=np.float32) + 0.5) / factor - 0.5
        if nearest:
            planes = planes.take(np.ceil(places - 0.5).astype(int), axis, mode="clip")
        else:
            planes = interpolate(planes, places, axis)
    return planes


def _scaled(grey: Floats, scale: np.float32, nearest: bool) -> Floats:
    return resize(grey, [int(scale * np.float32(side)) for side in grey.shape[2:]], float(scale), nearest)


def sample_level(grey: Floats, scale: np.float32) -> Floats:
    """Each pixel is the mean of four of the picture's: exact, and cheap however large the picture is."""
    return pool(_scaled(grey, scale + scale, nearest=True))


def sample_level_graph(grey: Var, scale: Var) -> Var:
    return pool_graph(op.resize(grey, scales=op.pow(op.add(scale, scale), floats([0, 0, 1, 1]))))


def interpolate_level(grey: Floats, scale: np.float32) -> Floats:
    return _scaled(*shrink(grey, scale), nearest=False)


def interpolate_level_graph(grey: Var, scale: Var) -> Var:
    grey, due = shrink_graph(grey, scale)
    return op.resize(grey, scales=op.pow(due, floats([0, 0, 1, 1])), mode="linear")


# Keeps a ratio that is a power of two on the same side of a comparison on every processor.
NUDGE = 1.00007


def shrink(grey: Floats, scale: np.float32) -> tuple[Floats, np.float32]:
    """Halve while that is not too much, since interpolation alone would alias. Returns the scale left."""
    while scale <= NUDGE / 2:
        grey, scale = pool(grey), scale + scale
    return grey, scale


def shrink_graph(grey: Var, scale: Var) -> tuple[Var, Var]:
    def too_large(_: Var, due: Var) -> Var:
        return op.less_or_equal(due, floats(NUDGE / 2))

    def halved(level: Var, due: Var) -> list[Var]:
        return [pool_graph(level), op.add(due, due)]

    grey, scale = loop(too_large(grey, scale), [grey, scale], halved, too_large)
    return as_image(grey), op.reshape(scale, op.const([1]))


def loop(
    begin: Var, state: list[Var], step: Callable[..., list[Var]], again: Callable[..., Var]
) -> Sequence[Var]:
    """If `begin`, step the state until `again` says no of it. Type inference loses the results' ranks."""

    def body(_: Var, __: Var, *values: Var) -> list[Var]:
        stepped = step(*values)
        return [again(*stepped), *stepped]

    with unknown_ranks():
        return op.loop(None, begin, state, body=body)


def as_image(grey: Var) -> Var:
    """Restate the rank. It copies nothing."""
    return op.reshape(grey, op.const([1, 1, 0, 0]))
