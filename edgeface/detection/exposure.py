"""Brighten a dark or faint picture and smooth a grainy one, as a few hundred of its pixels suggest.

The filters ignore gain only down to about a tenth. And levels and patches are made of single pixels, which
average no noise away.
"""

from dataclasses import dataclass

import numpy as np
from spox import Var

from edgeface.detection import sampling
from edgeface.detection.features import TONE_STEP, TONES
from edgeface.detection.sampling import GraphSampler, Sampler
from edgeface.detection.terms import floats, ints, to_int64
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored

SQUARES = 256  # that judge a picture
# Their places, in sides of the picture: a Fibonacci lattice, which keeps pace with no codec's blocks.
_LATTICE = ((np.arange(SQUARES) * np.array([[1], [99]]) % SQUARES + 0.5) / SQUARES).astype(np.float32)
# A first glance reads so many single pixels, at these shares of all.
_GLANCE = (np.arange(1, SQUARES + 1) * (5**0.5 - 1) / 2 % 1).astype(np.float32)[None]
_SIDE = 3  # pixels, since compression makes neighbours alike
_CORNERS = np.array([[0, _SIDE, 0, _SIDE], [0, 0, _SIDE, _SIDE]], np.float32)[..., None]
# One diagonal's corners less the other's: nothing on a slope, or on a level or upright edge.
_DIAGONALS = np.array([[1, -1, -1, 1]], np.float32)
_DEVIATIONS = 1.349  # of white noise, in the median of that
# Each pass averages the picture with itself, moved by so many columns and rows. All six blur by 5 pixels.
_SHIFTS = np.array([[1, 0], [0, 1], [-2, 0], [0, -2], [1, 0], [0, 1]], np.int32)


@Stored("exposure")
@dataclass(frozen=True)
class Exposure:
    """In grey levels, but for the gain and the shares."""

    faint: float  # in a picture that spans fewer levels, the darkest becomes black
    least_mean: float  # a darker picture is brightened to this mean,
    most_gain: float  # by this factor at most
    noise: tuple[float, float]  # less does no harm, and what seems more is mostly texture
    shares: tuple[float, float]  # of the picture's deviation that is noise, for no smoothing and for all


def _sound_variance(exposure: Exposure) -> float:
    """A picture with this much contrast is neither faint nor grainy. Most are so spared a closer look."""
    least_share = np.interp(0.5, (0, len(_SHIFTS) // 2), exposure.shares)
    return float(max(exposure.faint, exposure.noise[1] / least_share) ** 2)


def adjust(exposure: Exposure, source: Sampler) -> Sampler:
    pixels = (_GLANCE * (source.sides[0] * source.sides[1])).astype(np.int32)
    glance = source.mixing[:1] @ sampling.read(source, pixels * source.strides[0])
    if glance.var() >= _sound_variance(exposure) and glance.mean() >= exposure.least_mean:
        return source

    x, y = (at * side + corners for at, side, corners in zip(_LATTICE, source.sides, _CORNERS, strict=True))
    levels = np.rint(sampling.luma(source, sampling.hold(source, x, y))).reshape(4, -1)
    low, mean = levels.min(), levels.mean()
    black = np.floor(low * np.clip(2 - (levels.max() - low) / np.float32(exposure.faint), 0, 1))
    gain = np.clip(np.float32(exposure.least_mean) / (mean - black + 1), 1, exposure.most_gain)
    tones = np.clip((np.arange(256) - black) * np.floor(gain / TONE_STEP), 0, TONES - 1).astype(np.int32)

    noise = min(np.sort(np.abs(_DIAGONALS @ levels)[0])[SQUARES // 2 - 1] / _DEVIATIONS, exposure.noise[1])
    share = (noise > exposure.noise[0]) * noise / np.sqrt(levels.var() + 1)
    passes, flat = 2 * round(np.interp(share, exposure.shares, (0, len(_SHIFTS) // 2))), source.flat
    for shift in _SHIFTS[:passes] @ source.strides:
        flat = sampling.mean_of_bytes(flat, np.concatenate([flat[shift:], flat[:shift]]))
    return source._replace(flat=flat, tones=tones)


def adjust_graph(exposure: Exposure, source: GraphSampler) -> GraphSampler:
    def adjusted() -> list[Var]:
        x, y = (
            op.add(op.mul(floats(np.tile(at, (1, 4))), side), floats(np.repeat(corners, SQUARES)))
            for at, side, corners in zip(_LATTICE, sampling.x_and_y(source.sides), _CORNERS, strict=True)
        )
        pixels = sampling.pixels_graph(source, sampling.hold_graph(source, x, y))
        mean, spread = _moments_graph(levels := op.round(sampling.luma_graph(source, pixels)))
        passes = _passes_graph(exposure, levels, op.div(op.mul(spread, spread), floats(4 * SQUARES)))
        (rows,) = op.if_(
            smooth := op.cast(passes, to=np.bool_),
            then_branch=lambda: [_smoothed_graph(source, passes)],
            else_branch=lambda: [op.const([[0]], np.uint8)],
        )
        return [_tones_graph(exposure, levels, mean), smooth, rows]

    pixels = op.cast(op.mul(floats(_GLANCE), op.reduce_prod(source.sides)), to=np.int32)
    glance = sampling.luma_graph(source, sampling.read_graph(source, op.mul(pixels, source.strides[0])))
    mean, spread = _moments_graph(glance)
    least_spread = floats((SQUARES * _sound_variance(exposure)) ** 0.5)
    tones, smooth, rows = op.if_(
        op.or_(op.less(spread, least_spread), op.less(mean, floats(exposure.least_mean))),
        then_branch=adjusted,
        else_branch=lambda: [op.identity(source.tones), op.const(False), op.const([[0]], np.uint8)],
    )
    return source._replace(tones=tones, smoothed=(smooth, rows))


def _moments_graph(levels: Var) -> tuple[Var, Var]:
    """The mean, and the length of what is left without it."""
    mean = op.reduce_mean(levels, keepdims=0)
    return mean, op.reduce_l2(op.sub(levels, mean), keepdims=0)


def _tones_graph(exposure: Exposure, levels: Var, mean: Var) -> Var:
    low, high = op.reduce_min(levels, keepdims=0), op.reduce_max(levels, keepdims=0)
    share = op.sub(floats(2), op.div(op.sub(high, low), floats(exposure.faint)))
    black = op.floor(op.mul(low, op.clip(share, floats(0), floats(1))))
    gain = op.div(floats(exposure.least_mean / TONE_STEP), op.add(op.sub(mean, black), floats(1)))
    gain = op.floor(op.clip(gain, floats(1 / TONE_STEP), floats(exposure.most_gain / TONE_STEP)))
    tones = op.mul(op.sub(floats([np.arange(256)]), black), gain)
    return op.cast(op.clip(tones, floats(0), floats(TONES - 1)), to=np.int32)


def _passes_graph(exposure: Exposure, levels: Var, variance: Var) -> Var:
    checks = op.abs(op.matmul(floats(_DIAGONALS), op.reshape(levels, op.const([4, -1]))))
    median = op.reduce_max(op.top_k(checks, op.const([SQUARES // 2]), largest=0, sorted=0)[0], keepdims=0)
    noise = op.min([op.div(median, floats(_DEVIATIONS)), floats(exposure.noise[1])])
    share = op.div(op.thresholded_relu(noise, alpha=exposure.noise[0]), op.sqrt(op.add(variance, floats(1))))
    none, full = exposure.shares
    strength = op.hard_sigmoid(share, alpha=1 / (full - none), beta=none / (none - full))
    return op.mul(to_int64(op.round(op.mul(strength, floats(len(_SHIFTS) // 2)))), op.const(2))


def _smoothed_graph(source: GraphSampler, passes: Var) -> Var:
    shifts = op.add(*(op.mul(ints(_SHIFTS[:, [axis]]), source.strides[axis]) for axis in (0, 1)))

    def smooth(number: Var, again: Var, flat: Var) -> list[Var]:
        shift = op.reshape(op.gather(shifts, number), op.const([1]))
        parts = op.slice(flat, shift, ints([2**31 - 1])), op.slice(flat, ints([0]), shift)
        return [op.identity(again), sampling.mean_of_bytes_graph(flat, op.concat(parts, axis=0))]

    return op.reshape(op.loop(passes, op.const([True]), [source.flat], body=smooth)[0], op.shape(source.rows))
