"""Decide which detections are right. Boxes are x, y, width, height throughout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeface.common.arrays import AnyFloats
from edgeface.common.boxes import overlaps
from edgeface.images.labelled import Picture

MATCH_OVERLAP = 0.5
ROUGH_OVERLAP = 0.3
FALSE_ALARM = -1
IGNORED = -2


@dataclass(frozen=True)
class Detections:
    """What a detector found in one picture, best first."""

    boxes: AnyFloats  # (n, 4)
    scores: AnyFloats  # (n,)
    yaw: AnyFloats  # (n,) degrees, NaN from a detector that gives none
    size: tuple[int, int]  # the picture's width and height

    @classmethod
    def of(
        cls, boxes: ArrayLike, scores: ArrayLike, yaw: ArrayLike | None = None, *, size: tuple[int, int]
    ) -> Self:
        """From any detector's lists or arrays, in any order."""
        scores = np.asarray(scores, float).reshape(-1)
        yaw = np.full_like(scores, np.nan) if yaw is None else np.asarray(yaw, float).reshape(-1)
        order = np.argsort(-scores, kind="stable")
        return cls(np.asarray(boxes, float).reshape(-1, 4)[order], scores[order], yaw[order], size)


class BoxConvention(NamedTuple):
    """Turns boxes as a detector draws them into boxes as a data set draws them."""

    shift: tuple[float, float] = (0.0, 0.0)  # of the centre, in box widths and heights
    scale: tuple[float, float] = (1.0, 1.0)

    def apply(self, boxes: AnyFloats) -> AnyFloats:
        size = boxes[:, 2:] * self.scale
        return np.hstack([_centres(boxes) + boxes[:, 2:] * self.shift - size / 2, size])


def clip_boxes(boxes: AnyFloats, size: tuple[int, int]) -> AnyFloats:
    """The parts of boxes that lie inside a picture of this width and height."""
    low = np.clip(boxes[:, :2], 0, size)
    return np.hstack([low, np.clip(boxes[:, :2] + boxes[:, 2:], 0, size) - low])


def fit_box_convention(pictures: Sequence[Picture], detections: Sequence[Detections]) -> BoxConvention:
    """One shift and one scale an axis: the medians over each label's best-scored rough match."""
    pairs = []
    for picture, found in zip(pictures, detections, strict=True):
        if len(found.boxes):
            near = overlaps(picture.boxes.astype(float), found.boxes) > ROUGH_OVERLAP
            seen = near.any(axis=1)
            pairs.append(np.hstack([picture.boxes[seen], found.boxes[near.argmax(axis=1)[seen]]]))
    labelled, detected = np.hsplit(np.vstack([np.empty((0, 8)), *pairs]), 2)
    if not len(labelled):
        return BoxConvention()
    shift = np.median((_centres(labelled) - _centres(detected)) / detected[:, 2:], axis=0)
    scale = np.median(labelled[:, 2:] / detected[:, 2:], axis=0)
    return BoxConvention(tuple(shift.tolist()), tuple(scale.tolist()))


def match_picture(
    picture: Picture, found: Detections, convention: BoxConvention | None = None
) -> NDArray[np.intp]:
    """For each detection, the row of `picture.boxes` that it found, or FALSE_ALARM, or IGNORED.

    The best-scored detection takes a face, so a second one on that face is a false alarm.
    An `ignore` row excuses any number of detections.
    """
    boxes = convention.apply(found.boxes) if convention else found.boxes
    overlap = overlaps(clip_boxes(boxes, found.size), clip_boxes(picture.boxes.astype(float), found.size))
    close = overlap >= MATCH_OVERLAP
    rows = np.where(close[:, picture.ignore].any(axis=1), IGNORED, FALSE_ALARM).astype(np.intp)
    free = ~picture.ignore
    for index in np.flatnonzero(close.any(axis=1)):
        if (close[index] & free).any():
            rows[index] = np.argmax(overlap[index] * free)
            free[rows[index]] = False
    return rows


def _centres(boxes: AnyFloats) -> AnyFloats:
    return boxes[:, :2] + boxes[:, 2:] / 2
