"""A detector's record on a data set, and the figures that follow from it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import AnyFloats
from edgeface.images.labelled import Picture
from edgeface.training.evaluation.matching import (
    FALSE_ALARM,
    BoxConvention,
    Detections,
    fit_box_convention,
    match_picture,
)

YAW_EDGES = (0, 15, 30, 45, 60, 75, 90)
SIZE_EDGES = (0, 24, 32, 48, 64, 96, 160, math.inf)
VIEW_EDGES = tuple(range(-90, 91, 20))


class LabelledFaces(NamedTuple):
    """Every face that there is to find."""

    picture: NDArray[np.intp]  # (n,) index into the pictures
    boxes: AnyFloats  # (n, 4)
    yaw: AnyFloats  # (n,) as labelled
    score: AnyFloats  # (n,) of the detection that found it, NaN if none did
    found_yaw: AnyFloats  # (n,) of that detection


class FalseAlarms(NamedTuple):
    """Every detection that is no face."""

    picture: NDArray[np.intp]  # (m,) index into the pictures
    boxes: AnyFloats  # (m, 4) as detected
    yaw: AnyFloats  # (m,)
    score: AnyFloats  # (m,)


class Curve(NamedTuple):
    """The outcome of keeping scores from each threshold up. Thresholds fall."""

    threshold: AnyFloats
    recall: AnyFloats
    precision: AnyFloats
    false_per_image: AnyFloats


class Band(NamedTuple):
    """Recall among the faces whose yaw or size is from `low` up to `high`."""

    low: float
    high: float
    faces: int
    recall: float  # NaN without faces


@dataclass(frozen=True)
class Scores:
    """Made by `score`. A method that takes a threshold counts the detections that reach it."""

    pictures: int
    faces: LabelledFaces
    false_alarms: FalseAlarms
    convention: BoxConvention | None

    def curve(self) -> Curve:
        """One point for each distinct score, as no threshold can part detections that tie."""
        hits = np.sort(self.faces.score[~np.isnan(self.faces.score)])
        alarms = np.sort(self.false_alarms.score)
        threshold = np.unique(np.concatenate([hits, alarms]))[::-1]
        true = len(hits) - np.searchsorted(hits, threshold)
        false = len(alarms) - np.searchsorted(alarms, threshold)
        recall = true / max(len(self.faces.score), 1)
        return Curve(threshold, recall, true / (true + false), false / self.pictures)

    def recall_at(self, false_per_image: float) -> float:
        """The best recall that any threshold gives within this budget."""
        curve = self.curve()
        return float(curve.recall[curve.false_per_image <= false_per_image].max(initial=0))

    def threshold_at(self, false_per_image: float) -> float:
        """The lowest detected score that is a threshold within this budget; infinity if none is."""
        curve = self.curve()
        return float(curve.threshold[curve.false_per_image <= false_per_image].min(initial=math.inf))

    def average_precision(self) -> float:
        """The area under precision against recall, with precision made monotonic as in Pascal VOC."""
        curve = self.curve()
        envelope = np.maximum.accumulate(curve.precision[::-1])[::-1]
        return float(envelope @ np.diff(curve.recall, prepend=0))

    def recall(self, threshold: float = -math.inf) -> float:
        return float(self.found(threshold).sum() / max(len(self.faces.score), 1))

    def false_per_image(self, threshold: float = -math.inf) -> float:
        return float((self.false_alarms.score >= threshold).sum() / self.pictures)

    def found(self, threshold: float = -math.inf) -> NDArray[np.bool_]:
        """Whether each labelled face is found."""
        return self.faces.score >= threshold

    def recall_by_yaw(self, threshold: float = -math.inf, edges: Sequence[float] = YAW_EDGES) -> list[Band]:
        """By labelled yaw, left and right together. Faces without one are left out."""
        return _bands(np.abs(self.faces.yaw), self.found(threshold), edges)

    def recall_by_size(self, threshold: float = -math.inf, edges: Sequence[float] = SIZE_EDGES) -> list[Band]:
        """By labelled height in pixels."""
        return _bands(self.faces.boxes[:, 3], self.found(threshold), edges)

    def yaw_errors(self, threshold: float = -math.inf) -> AnyFloats:
        """Absolute errors in degrees, for the found faces that have a labelled yaw."""
        errors = np.abs(self.faces.found_yaw - self.faces.yaw)[self.found(threshold)]
        return np.asarray(errors[~np.isnan(errors)])

    def classification_matrix(
        self, threshold: float = -math.inf, edges: Sequence[float] = VIEW_EDGES
    ) -> NDArray[np.intp]:
        """Counts by labelled view (rows) and detected view (columns), for faces with a labelled yaw.

        One more column holds the missed faces, and one more row the false alarms.
        """
        no_face = len(edges) - 1
        matrix = np.zeros((no_face + 1, no_face + 1), np.intp)
        found = self.found(threshold)
        known = ~np.isnan(self.faces.yaw) & ~(found & np.isnan(self.faces.found_yaw))
        detected = np.where(found, _bins(self.faces.found_yaw, edges), no_face)
        np.add.at(matrix, (_bins(self.faces.yaw, edges)[known], detected[known]), 1)
        alarms = self.false_alarms.yaw[self.false_alarms.score >= threshold]
        np.add.at(matrix[no_face], _bins(alarms[~np.isnan(alarms)], edges), 1)
        return matrix


def score(pictures: Sequence[Picture], detections: Sequence[Detections], *, adjust: bool = False) -> Scores:
    """Match each picture's detections with its labels.

    With `adjust`, the detector's boxes first get the shift and scale that fit these labels best,
    so that detectors which draw boxes differently can be compared.
    """
    convention = fit_box_convention(pictures, detections) if adjust else None
    faces, alarms = [np.empty((0, 8))], [np.empty((0, 7))]
    for index, (picture, found) in enumerate(zip(pictures, detections, strict=True)):
        rows = match_picture(picture, found, convention)
        outcome = np.full((len(picture.boxes), 2), np.nan)
        outcome[rows[rows >= 0]] = np.column_stack([found.scores, found.yaw])[rows >= 0]
        labelled = np.column_stack([np.full(len(outcome), index), picture.boxes, picture.yaw, outcome])
        detected = np.column_stack([np.full(len(rows), index), found.boxes, found.yaw, found.scores])
        faces.append(labelled[~picture.ignore])
        alarms.append(detected[rows == FALSE_ALARM])
    face, alarm = np.vstack(faces), np.vstack(alarms)
    return Scores(
        len(pictures),
        LabelledFaces(face[:, 0].astype(np.intp), face[:, 1:5], face[:, 5], face[:, 6], face[:, 7]),
        FalseAlarms(alarm[:, 0].astype(np.intp), alarm[:, 1:5], alarm[:, 5], alarm[:, 6]),
        convention,
    )


def _bins(values: AnyFloats, edges: Sequence[float]) -> NDArray[np.intp]:
    """Values beyond the outer edges join the outer bins."""
    return np.digitize(values, edges[1:-1])


def _bands(values: AnyFloats, found: NDArray[np.bool_], edges: Sequence[float]) -> list[Band]:
    known = ~np.isnan(values)
    bins = _bins(values[known], edges)
    bands = []
    for index, (low, high) in enumerate(itertools.pairwise(edges)):
        inside = found[known][bins == index]
        bands.append(Band(low, high, len(inside), float(inside.mean()) if len(inside) else math.nan))
    return bands
