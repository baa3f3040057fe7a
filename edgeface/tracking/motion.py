"""The motion gate: which parts of the frame differ from the last frame that was searched."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeface.images.pixels import Pixels
from edgeface.tracking.geometry import Rect

SAMPLES = 3  # a cell is the mean of 3 x 3 pixels spread over it, which divides sensor noise by three
NORMAL_BRIGHTNESS = 96  # in a darker scene the threshold falls with the light, as contrast does


class MotionGate:
    """Compares cells half as large as the smallest face, so that no face fits between them.

    The reference changes only when motion is reported. Slow movement therefore adds up until it is noticed.
    """

    def __init__(
        self, grey: Pixels, min_size: float, threshold: float, ignored: Sequence[Rect] = (), black: int = 0
    ) -> None:
        self._black, self._white = np.float32(black), 219 if black else 255
        self._step = max(1, round(min_size / (2 * SAMPLES)))
        self._cell = self._step * SAMPLES
        self._threshold = threshold
        self._adopt(self._thumbnail(grey))
        self._watched = outside(ignored, grey.shape, self._cell)

    def moved(self, grey: Pixels, known: Sequence[Rect] = (), or_relit: bool = False) -> list[Rect]:
        """Rectangles around what moved, or none if it all lies in `known`.

        A change of exposure counts only with `or_relit`.
        """
        cells = self._thumbnail(grey)
        difference = np.abs(cells - self._reference)
        changed = (difference > self._level) & self._watched
        if not changed.any():
            return []
        unknown = outside(known, grey.shape, self._cell)
        if not (changed & unknown).any():
            return []
        gain = 1.0 if or_relit else (max(rough_median(cells), 0) + 1) / (self._brightness + 1)
        unexplained = np.abs(cells - np.minimum(self._reference * np.float32(gain), self._white))
        # Noise differs from one cell to the next, and a change that fills the frame mostly does not.
        # The median step, which was rounded down, is about one deviation.
        change = (
            cells - self._reference if abs(gain - 1) < 0.02 else cells - self._reference * np.float32(gain)
        )
        noise = 5.5 * (rough_median(np.abs(np.diff(change.ravel()))) + 0.5)
        level = max(self._level, min(noise, 3 * self._threshold))
        changed &= (difference > level) & (unexplained > level)
        if not (changed & unknown).any():
            return []
        self._adopt(cells)
        return [Rect(*(edge * self._cell for edge in cluster)) for cluster in clusters(changed)]

    def _thumbnail(self, grey: Pixels) -> NDArray[np.float32]:
        return cell_means(grey, self._step) - self._black

    def _adopt(self, cells: NDArray[np.float32]) -> None:
        self._reference = cells
        self._brightness = max(rough_median(cells), 0)
        self._level = self._threshold * min(1.0, max(0.3, self._brightness / NORMAL_BRIGHTNESS))


def cell_means(grey: Pixels, step: int) -> NDArray[np.float32]:
    """The picture in cells of SAMPLES x SAMPLES pixels, which lie `step` apart."""
    spread = grey[::step, ::step]
    buffer: Any = np.ascontiguousarray(spread)
    cells = Image.frombuffer("L", spread.shape[::-1], buffer, "raw", "L", 0, 1).reduce(SAMPLES)
    return np.ndarray(cells.size[::-1], np.uint8, cells.tobytes()).astype(np.float32)


def outside(rects: Sequence[Rect], shape: tuple[int, ...], cell: int) -> NDArray[np.bool_]:
    """Which cells of a picture of this shape lie in none of the rectangles."""
    height, width = shape
    mask = np.ones((-(-height // cell), -(-width // cell)), bool)
    for rect in rects:
        left, top, right, bottom = (max(0, round(edge / cell)) for edge in rect)
        # The last cell may reach past the frame, and so past a rectangle that ends at the border.
        mask[top : bottom + (rect.bottom >= height - 1), left : right + (rect.right >= width - 1)] = False
    return mask


def rough_median(cells: NDArray[np.float32]) -> float:
    """Of a seventh of the cells, which is close enough and much quicker."""
    some = np.sort(cells.ravel()[::7])
    return float(some[some.size // 2]) if some.size else 0.0


def clusters(mask: NDArray[np.bool_]) -> Iterator[tuple[int, int, int, int]]:
    """Left, top, right and bottom of each group of cells, split at empty columns and then at empty rows."""
    for left, right in _runs(mask.max(axis=0)):
        for top, bottom in _runs(mask[:, left:right].max(axis=1)):
            yield left, top, right, bottom


def _runs(flags: NDArray[np.bool_], gap: int = 4) -> list[list[int]]:
    runs: list[list[int]] = []
    for index in flags.nonzero()[0].tolist():
        if runs and index - runs[-1][1] < gap:
            runs[-1][1] = index + 1
        else:
            runs.append([index, index + 1])
    return runs
