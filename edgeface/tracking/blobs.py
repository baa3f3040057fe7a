"""Background subtraction: things as large as a person that have come into the view.

Rain, snow and insects are too small to be solid, light has no edges of its own, and cells that never rest,
as in a tree, are left out.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.images.frame import Frame
from edgeface.tracking.geometry import Rect
from edgeface.tracking.motion import (
    NORMAL_BRIGHTNESS,
    SAMPLES,
    cell_means,
    clusters,
    outside,
    rough_median,
)

Mask = NDArray[np.bool_]

CELLS = 40  # along the shorter side
LEAST_AREA = 0.006  # of the frame, in solid cells
LEAST_FILL = 0.25  # of the rectangle around them, or they are only flakes that happen to be close
LEAST_MOVING = 0.04  # of a blob's cells must have changed since the last look
BLEND_SECONDS = 2.0  # in which the background follows the light
ABSORB_SECONDS = 10.0  # after which something that lies still is background
RESTLESS_SECONDS = 60.0  # over which a cell's changes are counted
RESTLESS = 0.4  # the share of that time from which it is left out
SOFT_EDGE = 0.7  # a blob is light unless it reaches this share of its contrast within three cells
SAME_TEXTURE = 0.8  # the correlation with the background from which a brighter blob is light


class Blob(NamedTuple):
    rect: Rect
    area: float  # a share of the frame
    moving: bool


class BlobFinder:
    """For frames of one size."""

    def __init__(self, first: Frame, threshold: float, ignored: Sequence[Rect]) -> None:
        self._step = max(1, round(min(first.grey.shape) / (CELLS * SAMPLES)))
        self._threshold, self._clock = threshold, first.clock
        self._watched = outside(ignored, first.grey.shape, self._step * SAMPLES)
        self._previous = self._cells(first)
        self._background = self._previous.copy()
        self._changed_at = np.full(self._previous.shape, first.clock)
        self._activity = np.zeros_like(self._previous)

    def find(self, frame: Frame) -> list[Blob]:
        cells, seconds = self._cells(frame), frame.clock - self._clock
        previous, self._previous, self._clock = self._previous, cells, frame.clock
        change = cells - _exposed_as(cells, previous)
        noise = 4 * rough_median(np.abs(np.diff(change.ravel())))
        light = min(1.0, max(0.3, rough_median(cells) / NORMAL_BRIGHTNESS))
        level = max(1.25 * self._threshold * light, min(noise, 3 * self._threshold))
        changed = np.abs(change) > level
        self._changed_at[changed] = frame.clock
        self._activity += (changed - self._activity) * np.float32(min(1.0, seconds / RESTLESS_SECONDS))
        expected = _exposed_as(cells, self._background)
        difference = cells - expected
        differs, settled = np.abs(difference) > level, self._changed_at <= frame.clock - ABSORB_SECONDS
        blend = np.where(differs, settled, np.float32(1 - math.exp(-seconds / BLEND_SECONDS)))
        self._background, foreground = expected + blend * difference, differs & ~settled
        foreground &= self._watched & (self._activity < RESTLESS)
        if np.count_nonzero(foreground) < LEAST_AREA * cells.size:
            return []
        solid, blobs = _neighbours(foreground) >= 7, []
        for left, top, right, bottom in clusters(solid):
            area = np.count_nonzero(solid[top:bottom, left:right])
            if area < max(LEAST_AREA * cells.size, LEAST_FILL * (bottom - top) * (right - left)):
                continue
            part = np.s_[max(0, top - 3) : bottom + 3, max(0, left - 3) : right + 3]
            if not _is_light(cells[part], expected[part], foreground[part]):
                moving = np.count_nonzero(changed[part] & (_neighbours(changed[part]) >= 3))
                side = self._step * SAMPLES
                rect = Rect(left - 1, top - 1, right + 1, bottom + 1).scaled(side, side)
                blobs.append(Blob(rect, area / cells.size, bool(moving >= LEAST_MOVING * area)))
        return blobs

    def _cells(self, frame: Frame) -> Floats:
        return (cell_means(frame.grey, self._step) - np.float32(frame.black)).clip(0)


def _exposed_as(cells: Floats, earlier: Floats) -> Floats:
    """The earlier cells at the camera's present exposure."""
    return (earlier * np.float32(rough_median((cells + 1) / (earlier + 1)))).clip(0, 255)


def _neighbours(mask: Mask) -> NDArray[np.uint8]:
    """How many of the 3 x 3 cells around each are set."""
    rows = mask.astype(np.uint8)
    rows[1:] += mask[:-1]
    rows[:-1] += mask[1:]
    counts = rows.copy()
    counts[:, 1:] += rows[:, :-1]
    counts[:, :-1] += rows[:, 1:]
    return counts


def _is_light(cells: Floats, background: Floats, foreground: Mask) -> bool:
    """A beam fades out towards its edge, or leaves the pattern of what it falls on."""
    outline = foreground[:, 1:-2] != foreground[:, 2:-1]
    # Glare adds to the picture, and light that falls on something multiplies it.
    for change in (cells - background, np.log((cells + 4) / (background + 4))):
        steps = np.abs(change[:, 3:] - change[:, :-3])[outline]
        if steps.size and steps.mean() < SOFT_EDGE * np.abs(change[foreground]).mean():
            return True
    inner = _neighbours(foreground) == 9
    now, before = (np.diff(each)[inner[:, 1:] & inner[:, :-1]] for each in (cells, background))
    return float(now @ before) > SAME_TEXTURE * math.sqrt(float(now @ now) * float(before @ before))
