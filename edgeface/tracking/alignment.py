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
    height, width = frame.grey.shape
    cell = window.size / CELLS
    rows, down = _weights(window.y, cell, height)
    columns, across = _weights(window.x, cell, width)
    return down @ frame.grey[rows, columns].astype(np.float32) @ across.T


def _weights(centre: float, cell: float, length: int) -> tuple[slice, Floats]:
    """Along one axis: the pixels to read, and each cell's triangular weights (CELLS, pixels) for them."""
    step, reach = max(1, int(cell / 2.5)), cell * (CELLS + 1) / 2
    start = min(max(0, int(centre - reach)), length - 1) // step * step
    stop = max(start + 1, min(length, int(centre + reach) + 1))
    places = (np.arange(start, stop, step, dtype=np.float32) + (0.5 - centre)) / cell
    weights = np.maximum(max(1.0, 1 / cell) - np.abs(places - _OFFSETS[:, None]), np.float32(1e-6))
    return slice(start, stop, step), weights / weights.sum(axis=1, keepdims=True)


class Template:
    """A patch from `sample`, to be found again under any shift, scale, brightness and contrast."""

    def __init__(self, patch: Floats) -> None:
        # What a small change of each of those adds to the patch. Together they span all that is allowed.
        basis = np.empty((5, CELLS - 2, CELLS - 2), np.float32)
        inner = patch[1:-1, 1:-1]
        basis[0] = inner - inner.sum() / inner.size
        basis[1] = patch[1:-1, :-2] - patch[1:-1, 2:]
        basis[2] = patch[:-2, 1:-1] - patch[2:, 1:-1]
        basis[3] = basis[1] * _INNER + basis[2] * _INNER[:, None]
        basis[4] = 1
        self._basis = basis.reshape(5, -1)
        gram = self._basis @ self._basis.T
        self.contrast = float(np.sqrt(gram[0, 0] / inner.size))  # in grey levels
        gram.flat[::6] += np.float32(0.01)  # a blank patch has no solution without it
        self._solver = np.linalg.inv(gram) @ self._basis

    def align(self, frame: Frame, window: Window) -> tuple[Window, float]:
        """Where the patch is, starting from `window`, and the share of what is there that it cannot explain.

        That share is about 0 for the same picture, and 1 for anything unrelated.
        """
        for _ in range(MOST_STEPS):
            seen = sample(frame, window)[1:-1, 1:-1].ravel()
            seen = seen - seen.sum() / seen.size
            fit = self._solver @ seen
            gain, *changes, _ = fit.tolist()
            if gain < 0.02:
                break
            dx, dy, growth = (SPAN * change / gain for change in changes)
            length = max(abs(dx), abs(dy), abs(growth) * CELLS / 3)
            x, y, size = window
            reach = size / max(1.0, length / 1.5)
            window = Window(x + dx * reach / CELLS, y + dy * reach / CELLS, size + growth * reach)
            if length < SETTLED:
                rest = seen - fit @ self._basis
                return window, float(rest @ rest) / max(float(seen @ seen), 1e-3)
        return window, 1.0
