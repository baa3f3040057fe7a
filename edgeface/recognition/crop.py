"""Cut each face out of the image at one size, touching only the pixels around it.

Places in a crop run from -1 to 1, edge to edge, as GridSample takes them.
"""

from dataclasses import dataclass

import numpy as np
from spox import Tensor, Var

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import op
from edgeface.recognition.values import floats, integers, reshape

IMAGE = Tensor(np.uint8, ("height", "width"))
BOXES = Tensor(np.float32, ("faces", 4))

# A box that the image's edge cuts short is taken to be at least this many widths high.
LEAST_ASPECT = 1.2
# Rows and columns of a very large face are skipped, down to this many for each pixel of the crop.
OVERSAMPLING = 2


@dataclass(frozen=True)
class Framing:
    side: int  # of a crop, in pixels
    reach: float  # and in face heights


def frames(boxes: Floats, framing: Framing) -> tuple[Floats, Floats]:
    """Centres (n, 1, 2) and half sides (n, 1, 1) of the crops of boxes (n, 4), in the image's pixels."""
    centres = boxes[:, None, :2] + boxes[:, None, 2:] / 2
    heights = np.maximum(boxes[:, 3], LEAST_ASPECT * boxes[:, 2]).clip(1)
    return centres.astype(np.float32), (heights * framing.reach / 2)[:, None, None]


def frames_graph(boxes: Var, framing: Framing) -> tuple[Var, Var]:
    corners, sizes = op.split(reshape(boxes, -1, 2, 2), axis=1, num_outputs=2)
    heights = op.reduce_max(op.mul(sizes, floats([LEAST_ASPECT, 1])), integers(2))
    centres = op.add(corners, op.mul(sizes, floats(0.5)))
    return centres, op.mul(op.max([heights, floats(1)]), floats(framing.reach / 2))


def crops_graph(image: Var, centres: Var, half_sides: Var, side: int) -> Var:
    """Crops (n, 1, side, side) of a uint8 image, in grey levels. The image's edge is repeated outwards."""
    last = op.sub(op.cast(op.gather(op.shape(image), integers(1, 0)), to=np.float32), floats(1))

    def cut(index: Var, going: Var) -> list[Var]:
        centre = reshape(op.gather(centres, index), 2, 1)
        half_side = reshape(op.gather(half_sides, index))
        return [going, _resample(image, reshape(last, 2, 1), centre, half_side, side)]

    (crops,) = op.loop(op.gather(op.shape(centres), op.const(np.int64(0))), body=cut)
    return reshape(crops, -1, 1, side, side)


def _resample(image: Var, last: Var, centre: Var, half_side: Var, side: int) -> Var:
    """A triangle filter as wide as the reduction, written as a matrix on either side of the pixels."""
    pitch = op.mul(half_side, floats(2 / side))
    step = op.max([op.floor(op.div(pitch, floats(OVERSAMPLING))), floats(1)])
    reach = op.max([pitch, floats(1)])

    def inside(places: Var) -> Var:
        return op.min([op.relu(places), last])

    wanted = inside(
        op.add(op.sub(centre, floats(0.5)), op.mul(pitch, floats(np.arange(side) - (side - 1) / 2)))
    )
    first = inside(op.ceil(op.sub(op.reduce_min(wanted, integers(1)), reach)))
    stop = op.add(inside(op.floor(op.add(op.reduce_max(wanted, integers(1)), reach))), floats(1))
    starts, stops, steps = (
        op.cast(op.expand(reshape(value, -1), integers(2)), to=np.int64) for value in (first, stop, step)
    )
    pixels = op.cast(op.slice(image, starts, stops, integers(1, 0), steps), to=np.float32)

    def weights(axis: int) -> Var:
        start, end, places = (op.gather(value, op.const(np.int64(axis))) for value in (first, stop, wanted))
        taken = op.div(op.range(reshape(start), reshape(end), step), reach)
        distances = op.abs(op.sub(reshape(op.div(places, reach), side, 1), taken))
        triangle = op.hard_sigmoid(distances, alpha=-1.0, beta=1.0)
        return op.div(triangle, op.reduce_sum(triangle, integers(1)))

    return op.gemm(op.matmul(weights(1), pixels), weights(0), transB=1)
