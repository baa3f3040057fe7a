"""Where the facial components lie, and how a patch of a crop becomes a vector.

Landmarks are rows of 10 numbers: x and y of the eyes, the nose's tip and the mouth's corners, the image's
left first. Lengths on a face are in units of the distance from between the eyes to the middle of the mouth.
"""

from dataclasses import dataclass

import numpy as np
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.recognition.values import floats, integers, reshape, unit

# Each place is a blend of the five landmarks, then a move to the right and down along the face's own axes.
COMPONENTS = {
    "left eye": (1, 0, 0, 0, 0, 0, 0),
    "right eye": (0, 1, 0, 0, 0, 0, 0),
    "left eyebrow": (1, 0, 0, 0, 0, -0.1, -0.35),
    "right eyebrow": (0, 1, 0, 0, 0, 0.1, -0.35),
    "bridge of the nose": (0.45, 0.45, 0.1, 0, 0, 0, -0.15),
    "nose": (0, 0, 1, 0, 0, 0, 0),
    "left nostril": (0.15, 0, 0.55, 0.3, 0, -0.1, 0),
    "right nostril": (0, 0.15, 0.55, 0, 0.3, 0.1, 0),
    "left cheek": (0.5, 0, 0, 0.5, 0, -0.25, 0.05),
    "right cheek": (0, 0.5, 0, 0, 0.5, 0.25, 0.05),
    "left mouth corner": (0, 0, 0, 1, 0, 0, 0),
    "right mouth corner": (0, 0, 0, 0, 1, 0, 0),
    "lips": (0, 0, 0.15, 0.425, 0.425, 0, 0.05),
    "chin": (0, 0, 0, 0.5, 0.5, 0, 0.45),
}
COMPONENT_PLACES = np.array(list(COMPONENTS.values()), np.float32)
FACE_PLACE = np.array([[0.25, 0.25, 0, 0.25, 0.25, 0, -0.25]], np.float32)

_DOWN = np.kron([[-0.5], [-0.5], [0], [0.5], [0.5]], np.eye(2))
_RIGHT = _DOWN @ [[0, -1], [1, 0]]

# Added to a pixel's mean response, in grey levels, so that the noise of a flat patch is not blown up.
NOISE = 1.0


@Stored("patches")
@dataclass(frozen=True)
class Patches:
    """Upright square patches of a face, and their description by pooled filter responses."""

    places: Floats  # (patches, 7), as in COMPONENTS
    extent: float  # a patch's side, in face units
    side: int  # and in samples
    cells: int  # along a side
    filters: Floats  # (channels, size, size)

    @property
    def size(self) -> int:
        """The length of one patch's vector."""
        return len(self.filters) * self.cells**2


def centring(places: Floats) -> Floats:
    """The matrix (10, places, 2) that takes landmarks to the places."""
    blends = np.kron(places[:, :5].T, np.eye(2)).reshape(10, -1, 2)
    moves = _RIGHT[:, None] * places[:, 5:6] + _DOWN[:, None] * places[:, 6:7]
    return np.asarray(blends + moves, np.float32)


def orientation_filters(directions: int) -> Floats:
    """Derivatives (directions, 3, 3) around the whole circle."""
    across = np.outer([1, 2, 1], [-1, 0, 1]) / 8
    angles = 2 * np.pi * np.arange(directions)[:, None, None] / directions
    return np.asarray(np.cos(angles) * across + np.sin(angles) * across.T, np.float32)


def edge_and_line_filters() -> Floats:
    """Edges in eight directions, and light and dark lines in four: (16, 5, 5)."""
    y, x = np.mgrid[-2:3, -2:3]
    angles = np.pi * np.arange(4)[:, None, None] / 4
    bell = np.exp(-(x**2 + y**2) / 2.4)
    lines = (x * np.cos(angles) + y * np.sin(angles)) ** 2 * bell
    lines -= bell * lines.sum(axis=(1, 2), keepdims=True) / bell.sum()
    lines /= 0.6 * np.abs(lines).sum(axis=(1, 2), keepdims=True)
    edges = np.pad(orientation_filters(8), ((0, 0), (1, 1), (1, 1)))
    return np.concatenate([edges, lines, -lines]).astype(np.float32)


def pooling(cells: int, length: int) -> Floats:
    """Overlapping triangular weights (cells, length), so that a small shift changes a cell little."""
    pitch = length / cells
    distances = (np.arange(length) + 0.5) / pitch - (np.arange(cells)[:, None] + 0.5)
    weights = (1 - np.abs(distances)).clip(0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def sample_graph(crops: Var, landmarks: Var, patches: Patches) -> Var:
    """The grey levels (n * patches, 1, side, side). This is the normalisation of size and roll."""
    count, side = len(patches.places), patches.side
    axes = np.broadcast_arrays(_RIGHT[:, None], _DOWN[:, None], centring(patches.places))
    to_frames = np.stack(axes, axis=2).reshape(10, -1)
    steps = ((np.arange(side) + 0.5) / side - 0.5) * patches.extent
    lattice = np.stack([*np.meshgrid(steps, steps), np.ones((side, side))], axis=-1).reshape(-1, 3)
    frames = reshape(op.matmul(landmarks, floats(to_frames)), -1, 3, 2)
    grid = reshape(op.matmul(floats(lattice), frames), -1, count * side, side, 2)
    return reshape(op.grid_sample(crops, grid, padding_mode="border"), -1, 1, side, side)


def cells_graph(pixels: Var, side: int, cells: int, filters: Floats) -> Var:
    """Pooled responses (n, channels, cells, cells).

    At each pixel a filter counts by how far it exceeds the mean of all filters, relative to that mean. This
    is the normalisation of grey levels: brightness and contrast drop out.
    """
    pool = pooling(cells, side - filters.shape[-1] + 1)
    responses = op.relu(op.conv(pixels, floats(filters[:, None])))
    energy = op.reduce_mean(responses, integers(1))
    strongest = op.relu(op.sub(op.div(responses, op.add(energy, floats(NOISE))), floats(1)))
    return op.sqrt(op.matmul(floats(pool), op.matmul(strongest, floats(pool.T))))


def describe_graph(crops: Var, landmarks: Var, patches: Patches) -> Var:
    """A vector of length 1 for each patch: (n, patches, size)."""
    cells = cells_graph(sample_graph(crops, landmarks, patches), patches.side, patches.cells, patches.filters)
    return unit(reshape(cells, -1, len(patches.places), patches.size))
