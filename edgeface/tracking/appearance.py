"""Whether a head, or a thing, still looks the same in its place, under whatever light."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from edgeface.images.frame import Frame
from edgeface.tracking.geometry import Rect

CELLS = 12  # across the head
HEAD = 1.3  # its size, in face heights
SAMPLES = 4  # across a cell

Thumbnail = NDArray[np.float32]


def thumbnail(frame: Frame, face: Rect, margin: int = 1) -> Thumbnail:
    """The head in CELLS x CELLS levels above black, with `margin` more cells on each side."""
    offsets, means = _sampling(CELLS + 2 * margin)
    columns, rows = (offsets * face.height + np.array(face.centre)[:, None]).astype(np.intp)
    points = frame.grey[np.minimum(np.maximum(rows, 0), len(frame.grey) - 1)].take(
        columns, axis=1, mode="clip"
    )
    return np.asarray(means @ points @ means.T - frame.black, np.float32)


def resemblance(before: Thumbnail, now: Thumbnail) -> tuple[float, float]:
    """The share of the head's contrast in `before` that the best patch of `now` explains, and their gain.

    The share is 1 for the same picture, and about 0 or less for a plain wall or anything unrelated. The gain
    is the patch's brightness over the head's, and is divided out first.
    """
    windows = _windows(len(before))
    head, patches = before.take(windows[len(windows) // 2]), now.take(_windows(len(now)))
    total = max(float(head.sum()), 1.0)
    gains = np.maximum(patches.sum(axis=1), 1.0) / total
    errors = np.square(patches / gains[:, None] - head).sum(axis=1)
    best, contrast = errors.argmin(), float(head @ head) - total * total / head.size
    return 1 - float(errors[best]) / max(contrast, 1.0), float(gains[best])


@cache
def _sampling(side: int) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """The samples' offsets in face heights, and the matrix that averages them by cell."""
    offsets = (np.arange(side * SAMPLES) + 0.5 - side * SAMPLES / 2) * (HEAD / CELLS / SAMPLES)
    return offsets, np.repeat(np.eye(side, dtype=np.float32), SAMPLES, axis=1) / np.float32(SAMPLES)


@cache
def _windows(side: int) -> NDArray[np.intp]:
    """The flat indices of every head-sized patch of a thumbnail."""
    cells = np.arange(side * side).reshape(side, side)
    return np.lib.stride_tricks.sliding_window_view(cells, (CELLS, CELLS)).reshape(-1, CELLS * CELLS)
