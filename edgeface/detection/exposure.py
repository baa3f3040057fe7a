"""Brighten a dark or faint picture and smooth a grainy one, as a few hundred of its pixels suggest.

The filters ignore gain only down to about a tenth. And levels and patches are made of single pixels, which
average no noise away.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.detection import sampling
from edgeface.detection.sampling import Sampler
from edgeface.detection.terms import floats, ints, to_int64
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored

SQUARES = 256  # that judge a picture
# Their places, in sides of the picture: a Fibonacci lattice, which keeps pace with no codec's blocks.
_LATTICE = ((np.arange(SQUARES) * np.array([[1], [99]]) % SQUARES + 0.5) / SQUARES).astype(np.float32)
_SIDE = 3  # pixels, since compression makes neighbours alike
_CORNERS = np.array([[0, _SIDE, 0, _SIDE], [0, 0, _SIDE, _SIDE]], np.float32)[..., None]
# One diagonal's corners less the other's: nothing on a slope, or on a level or upright edge.
_DIAGONALS = np.array([[1, -1, -1, 1]], np.float32)
_DEVIATIONS = 1.349  # of white noise, in the median of that
# Each pass averages the picture with itself, moved by so many columns and rows. All six blur by 5 pixels.
_SHIFTS = np.array([[1, 0], [0, 1], [-2, 0], [0, -2], [1, 0], [0, 1]], np.int32)
_GAIN_STEP = 0.25


@Stored("exposure")
@dataclass(frozen=True)
class Exposure:
    """In grey levels, but for the gain and the shares."""

    faint: float  # in a picture that spans fewer levels, the darkest becomes black
    least_mean: float  # a darker picture is brightened to this mean,
    most_gain: float  # by this factor at most
    noise: tuple[float, float]  # less does no harm, and what seems more is mostly texture
    shares: tuple[float, float]  # of the picture's deviation that is noise, for no smoothing and for all


def adjust(exposure: Exposure, source: Sampler[NDArray[Any]]) -> Sampler[NDArray[Any]]:
    x, y = (at * side + corners for at, side, corners in zip(_LATTICE, source.sides, _CORNERS, strict=True))
    levels = np.rint(sampling.luma(source, sampling.hold(source, x, y))).reshape(4, -1)
    low, mean = levels.min(), levels.mean()
    black = np.floor(low * np.clip(2 - (levels.max() - low) / np.float32(exposure.faint), 0, 1))
    gain = np.clip(np.float32(exposure.least_mean) / (mean - black + 1), 1, exposure.most_gain)
    tones = np.maximum(source.tones - black, 0) * np.float32(np.floor(gain / _GAIN_STEP) * _GAIN_STEP)

    noise = min(np.sort(np.abs(_DIAGONALS @ levels)[0])[SQUARES // 2 - 1] / _DEVIATIONS, exposure.noise[1])
    share = (noise > exposure.noise[0]) * noise / np.sqrt(levels.var() + 1)
    passes, flat = 2 * round(np.interp(share, exposure.shares, (0, len(_SHIFTS) // 2))), source.flat
    for shift in _SHIFTS[:passes] @ source.strides:
        flat = sampling.mean_of_bytes(flat, np.concatenate([flat[shift:], flat[:shift]]))
    return source._replace(flat=flat, tones=tones)


def adjust_graph(exposure: Exposure, source: Sampler[Var]) -> Sampler[Var]:
    x, y = (
        op.add(op.mul(floats(at), side), floats(corners))
        for at, side, corners in zip(_LATTICE, source.sides, _CORNERS, strict=True)
    )
    levels = op.round(
        op.reshape(sampling.luma_graph(source, sampling.hold_graph(source, x, y)), op.const([4, -1]))
    )
    checks = op.abs(op.matmul(floats(_DIAGONALS), levels))
    median = op.reduce_max(op.top_k(checks, op.const([SQUARES // 2]), largest=0, sorted=0)[0], keepdims=0)
    low, high, mean = (
        reduce(levels, keepdims=0) for reduce in (op.reduce_min, op.reduce_max, op.reduce_mean)
    )
    span = op.sub(high, low)

    def tones() -> Var:
        black = op.floor(
            op.mul(
                low, op.clip(op.sub(floats(2), op.div(span, floats(exposure.faint))), floats(0), floats(1))
            )
        )
        gain = op.div(floats(exposure.least_mean / _GAIN_STEP), op.add(op.sub(mean, black), floats(1)))
        gain = op.floor(op.clip(gain, floats(1 / _GAIN_STEP), floats(exposure.most_gain / _GAIN_STEP)))
        return op.mul(op.relu(op.sub(source.tones, black)), op.mul(gain, floats(_GAIN_STEP)))

    def smoothed() -> Var:
        noise = op.min([op.div(median, floats(_DEVIATIONS)), floats(exposure.noise[1])])
        variance = op.div(op.reduce_sum_square(op.sub(levels, mean), keepdims=0), floats(4 * SQUARES))
        share = op.div(
            op.thresholded_relu(noise, alpha=exposure.noise[0]), op.sqrt(op.add(variance, floats(1)))
        )
        none, full = exposure.shares
        strength = op.hard_sigmoid(share, alpha=1 / (full - none), beta=none / (none - full))
        passes = op.mul(to_int64(op.round(op.mul(strength, floats(len(_SHIFTS) // 2)))), op.const(2))
        shifts = op.add(*(op.mul(ints(_SHIFTS[:, [axis]]), source.strides[axis]) for axis in (0, 1)))

        def smooth(number: Var, again: Var, flat: Var) -> list[Var]:
            shift = op.reshape(op.gather(shifts, number), op.const([1]))
            parts = op.slice(flat, shift, ints([2**31 - 1])), op.slice(flat, ints([0]), shift)
            return [op.identity(again), sampling.mean_of_bytes_graph(flat, op.concat(parts, axis=0))]

        return op.reshape(op.loop(passes, op.const([True]), [source.flat], body=smooth)[0], op.const([-1]))

    # Most pictures need neither, and each operator costs time.
    poor = op.or_(op.less(span, floats(2 * exposure.faint)), op.less(mean, floats(exposure.least_mean)))
    flat, curve = op.if_(
        op.or_(poor, op.greater(median, floats(_DEVIATIONS * exposure.noise[0]))),
        then_branch=lambda: [smoothed(), tones()],
        else_branch=lambda: [op.identity(source.flat), op.identity(source.tones)],
    )
    return source._replace(flat=flat, tones=curve)
