"""From candidates to faces: report those that pass."""

import math
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection import boxes
from edgeface.detection.candidates import WIDTHS, Candidates
from edgeface.detection.features import Value
from edgeface.detection.pyramid import Limits
from edgeface.detection.tables import Table, affine, split
from edgeface.detection.terms import floats
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored


@Stored("reporting")
@dataclass(frozen=True)
class Reporting:
    size_slack: float  # heights are estimates, so a face right at a limit must not be lost to it
    overlap: float  # the most that two faces may share
    certain_odds: float  # past these log odds, which no held-out set can check,
    damping: float  # they rise only at this rate, so that float32 scores have no ties
    least_visible: int  # pixels of a box, each way


# What new models get; a stored one states its own.
REPORTING = Reporting(size_slack=0.75, overlap=0.3, certain_odds=5.0, damping=0.2, least_visible=2)


class Found(NamedTuple, Generic[Value]):
    boxes: Value  # (n, 4) x, y, width, height
    scores: Value  # (n,)
    yaw: Value  # (n,)
    pitch: Value | None = None  # (n,)
    roll: Value | None = None  # (n,)
    landmarks: Value | None = None  # (n, 5, 2)


def probability(reporting: Reporting, odds: Floats) -> Floats:
    damped = np.minimum(odds, reporting.damping * odds + (1 - reporting.damping) * reporting.certain_odds)
    return np.asarray(1 / (1 + np.exp(-damped)), np.float32)


def probability_graph(reporting: Reporting, found: Table) -> Var:
    # onnxruntime's Sigmoid is an approximation that would bring the ties back.
    short = op.leaky_relu(
        affine(lambda row: reporting.certain_odds - row.odds, found), alpha=reporting.damping
    )
    certain = floats(math.exp(reporting.certain_odds))
    return op.div(certain, op.add(op.exp(short), certain))


def report(
    reporting: Reporting,
    image: NDArray[np.uint8],
    candidates: Candidates,
    limits: Limits[float],
    threshold: float,
) -> Found[Floats]:
    """Those that are within the size limits and reach the threshold, clipped to the picture."""
    corners, scores = boxes.clip(candidates.upright, image), probability(reporting, candidates.odds)
    heights, slack = candidates.heights[:, 0], reporting.size_slack
    passed = (scores[:, 0] >= threshold) & (_visible(reporting, corners).min(axis=1) >= 0)
    passed &= (heights >= slack * limits.min_size) & (slack * heights <= limits.max_size)
    return _found(_Row(np.hstack(candidates)[passed], corners[passed], scores[passed]))


class _Row(NamedTuple):
    candidate: Any
    corners: Any
    scores: Any


def _visible(reporting: Reporting, corners: Floats) -> Floats:
    return boxes.from_corners(corners)[:, 2:] - reporting.least_visible


def _found(row: _Row) -> Found[Floats]:
    face = Candidates._make(split(row.candidate, WIDTHS))
    pitch, roll, landmarks = face.pose[:, 0], face.pose[:, 1], face.pose[:, 2:].reshape(-1, 5, 2)
    return Found(boxes.from_corners(row.corners), row.scores[:, 0], face.yaw[:, 0], pitch, roll, landmarks)


def report_graph(
    reporting: Reporting, image: Var, candidates: Table, limits: Limits[Var], threshold: Var
) -> Found[Var]:
    slack = reporting.size_slack
    corners, scores = boxes.clip_graph(candidates, image), probability_graph(reporting, candidates)
    margins = [
        op.sub(scores, threshold),
        affine(lambda each: _visible(reporting, each), Table(corners, 4)),
        op.sub(affine(lambda row: row.heights / slack, candidates), limits.min_size),
        affine(lambda row: -slack * row.heights, candidates, plus=limits.max_size),
    ]
    least = op.reduce_min(op.concat(margins, axis=1), op.const([1]), keepdims=0)
    every = Table(op.concat([candidates.matrix, corners, scores], axis=1), _Row(sum(WIDTHS), 4, 1))
    passed = every.where(op.greater_or_equal(least, floats(0)))
    return Found._make(affine(lambda row, n=n: _found(row)[n], passed) for n in range(len(Found._fields)))
