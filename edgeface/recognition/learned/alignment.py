"""Set a face upright, at one size, by its five landmarks.

A point is a complex number x + iy, so rotation and scaling are one multiplication. Points on a face are in
the pixels of the aligned picture, from its centre; points in a crop run from -1 to 1.
"""

import numpy as np
from numpy.typing import NDArray
from spox import Tensor, Var

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import op
from edgeface.recognition.crop import Framing
from edgeface.recognition.values import floats, integers, reshape

Points = NDArray[np.complex64]

FRAMING = Framing(side=112, reach=1.5)
CROPS = Tensor(np.float32, (None, 1, FRAMING.side, FRAMING.side))
# The eyes, the nose's tip and the mouth's corners of an aligned face.
TEMPLATE = np.array([-9.6 - 6j, 9.6 - 6j, 4.8j, -7.9 + 15.6j, 7.9 + 15.6j], np.complex64)
MIDDLE = np.complex64(TEMPLATE.mean())
# The same in ArcFace's picture of 112 x 112, which most published networks take.
ARCFACE_SIDE = 112
ARCFACE_TEMPLATE = np.array(
    [38.29 + 51.70j, 73.53 + 51.50j, 56.03 + 71.74j, 41.55 + 92.37j, 70.73 + 92.20j], np.complex64
) - np.complex64((ARCFACE_SIDE - 1) / 2 * (1 + 1j))


def lattice(height: int, width: int) -> Points:
    """The centres (height, width) of a picture's pixels, from its own centre."""
    rows, columns = (np.arange(length) - (length - 1) / 2 for length in (height, width))
    return np.asarray(columns + 1j * rows[:, None], np.complex64)


def pairs(points: Points) -> Floats:
    """x and y along a new last axis."""
    return np.stack([points.real, points.imag], axis=-1).astype(np.float32)


def placement(landmarks: Points, template: Points = TEMPLATE) -> tuple[Points, Points]:
    """a and b, each (n, 1), such that point z of the aligned face lies at a z + b in the crop.

    It is the inverse of the least-squares fit of the landmarks (n, 5) to the template. Fitting the other way
    would shrink a profile, whose eyes coincide.
    """
    centre = landmarks.mean(axis=1, keepdims=True)
    offsets = landmarks - centre
    overlap = (offsets.conj() * (template - template.mean())).sum(axis=1, keepdims=True)
    a = (abs(offsets) ** 2).sum(axis=1, keepdims=True) / overlap
    return a, centre - a * template.mean()


def placement_graph(landmarks: Var, template: Points = TEMPLATE) -> Var:
    """From landmarks (n, 5, 2) to x and y of a, then of the place of the template's mean: (n, 4)."""
    centre = op.reduce_mean(landmarks, integers(1))
    offsets = reshape(op.sub(landmarks, centre), -1, 10)
    template = (template - template.mean()).conj()
    overlap = op.matmul(offsets, floats(pairs(np.stack([template, 1j * template], axis=1)).reshape(10, 2)))
    size, norm = (op.reduce_sum_square(rows, integers(1)) for rows in (offsets, overlap))
    a = op.mul(overlap, op.div(size, op.add(norm, floats(1e-6))))
    return op.concat([a, reshape(centre, -1, 2)], axis=1)


def sample_graph(crops: Var, placements: Var, points: Points, template: Points = TEMPLATE) -> Var:
    """The grey levels (n, 1, height, width) at `points` (height, width) of each aligned face."""
    to_axes = [[1, 0, 0, 1, 0, 0], [0, 1, -1, 0, 0, 0], [0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 0, 1]]
    axes = reshape(op.matmul(placements, floats(to_axes)), -1, 3, 2)
    places = np.pad(pairs(points - template.mean()).reshape(-1, 2), ((0, 0), (0, 1)), constant_values=1)
    grid = reshape(op.matmul(floats(places), axes), -1, *points.shape, 2)
    return op.grid_sample(crops, grid, padding_mode="border")
