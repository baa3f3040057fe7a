"""Finding a face again in another frame without the detector, by Lucas-Kanade alignment of a small patch."""

from typing import NamedTuple

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.face import Face
from edgeface.images.frame import Frame

CELLS = 16  # across the patch, which is as wide as the face is high
MOST_STEPS = 4
SETTLED = 0.3  # cells: after a step this short, another would change little
# Cells. Gradients are differences over two, but those understate a face's slopes, and steps would overshoot.
SPAN = 1.55
_OFFSETS = np.arange(CELLS, dtype=np.float32) - (CELLS - 1) / 2
_INNER = _OFFSETS[1:-1]
DEGREES_A_CELL = -7.0  # of yaw, as the middle of a face moves right against its outline


def depth(right: float, down: float) -> float:
    """How far a point moves as the head turns, where the middle moves by 1. In cells from that."""
    return max(1 - (right / 7) ** 2 - (down / 9) ** 2, 0)


_DEPTHS = np.array([[depth(right, down) for right in _INNER] for down in _INNER], np.float32)
MEAN_DEPTH = float(_DEPTHS.mean())  # the window goes along with this much
_RELIEF = _DEPTHS - np.float32(MEAN_DEPTH)


class Window(NamedTuple):
    """A square in the frame, in pixels."""

    x: float  # of its centre
    y: float
    size: float

    @classmethod
    def on(cls, face: Face) -> "Window":
        x, y, width, height = face.box
        return cls(x + width / 2, y + height / 2, height)


def sample(frame: Frame, window: Window) -> Floats:
    """The window as CELLS x CELLS levels, smoothed, and exact to fractions of a pixel."""
    (height, width), cell = frame.grey.shape, window.size / CELLS
    step, reach = max(1, int(cell / 2.5)), cell * (CELLS + 1) / 2
    rows, columns = _span(window.y, reach, step, height), _span(window.x, reach, step, width)
    pixels = frame.grey[rows, columns].astype(np.float32)
    # Each cell's triangular weights for the pixels read, along both axes at once: (2, CELLS, pixels).
    firsts = np.array([rows.start + 0.5 - window.y, columns.start + 0.5 - window.x], np.float32)
    steps = np.arange(0, step * max(pixels.shape), step, dtype=np.float32)
    weights = (firsts[:, None] - cell * _OFFSETS)[..., None] + steps
    np.subtract(max(cell, 1.0), np.abs(weights, out=weights), out=weights)
    np.maximum(weights, 1e-6 * cell, out=weights)
    down, across = weights[0, :, : pixels.shape[0]], weights[1, :, : pixels.shape[1]]
    ones = np.ones(weights.shape[2], np.float32)  # a product sums far quicker than `sum` does
    sums = (down @ ones[: pixels.shape[0]])[:, None] * (across @ ones[: pixels.shape[1]])
    return np.asarray(down @ pixels @ across.T / sums, np.float32)


def _span(centre: float, reach: float, step: int, length: int) -> slice:
    start = min(max(0, int(centre - reach)), length - 1) // step * step
    return slice(start, max(start + 1, min(length, int(centre + reach) + 1)), step)


class Alignment(NamedTuple):
    window: Window
    change: float  # the share of what is there that no shift and scale explain: 0 if none, 1 if unrelated
    misfit: float  # the share that a turn does not explain either
    turn: float  # cells, by which the middle of the face has moved right against its outline
    seen: Floats  # the last patch that was sampled,
    seen_at: Window  # and where


class Template:
    """A patch from `sample`, to be found again under any shift, scale, brightness and contrast."""

    def __init__(self, patch: Floats) -> None:
        # What a small change of each of those adds to the patch, and last what a small turn does.
        basis = np.empty((6, CELLS - 2, CELLS - 2), np.float32)
        inner = patch[1:-1, 1:-1]
        basis[0] = inner - inner.sum() / inner.size
        basis[1] = patch[1:-1, :-2] - patch[1:-1, 2:]
        basis[2] = patch[:-2, 1:-1] - patch[2:, 1:-1]
        basis[3] = basis[1] * _INNER + basis[2] * _INNER[:, None]
        basis[4] = 1
        basis[5] = basis[1] * _RELIEF
        self._basis = basis.reshape(6, -1)
        gram = self._basis @ self._basis.T
        self.contrast = float(np.sqrt(gram[0, 0] / inner.size))  # in grey levels
        gram.flat[::7] += np.float32(0.01)  # a blank patch has no solution without it
        inverse = np.linalg.inv(gram)
        self._solver, self._turn_weight = inverse @ self._basis, 1 / float(inverse[5, 5])

    def align(self, frame: Frame, window: Window) -> Alignment:
        """Find the patch, starting from `window`."""
        for _ in range(MOST_STEPS):
            patch = sample(frame, window)
            seen = patch[1:-1, 1:-1].ravel()
            seen = seen - seen.sum() / seen.size
            fit = self._solver @ seen
            gain, *changes = fit.tolist()
            if gain < 0.02:
                break
            dx, dy, growth, _, turn = (SPAN * change / gain for change in changes)
            length = max(abs(dx), abs(dy), abs(growth) * CELLS / 3)
            x, y, size = start = window
            reach = size / max(1.0, length / 1.5)
            window = Window(x + dx * reach / CELLS, y + dy * reach / CELLS, size + growth * reach)
            if length < SETTLED:
                rest, total = seen - fit @ self._basis, max(float(seen @ seen), 1e-3)
                misfit = float(rest @ rest) / total
                change = misfit + self._turn_weight * changes[-1] ** 2 / total
                return Alignment(window, change, misfit, turn, patch, start)
        return Alignment(window, 1.0, 1.0, 0.0, patch, window)
