"""From predictions to faces: keep one a face, and report those that pass."""

import math
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection import boxes
from edgeface.detection.features import Value
from edgeface.detection.patches import RotatedBoxes
from edgeface.detection.pyramid import Limits
from edgeface.detection.scan import rows_where_graph
from edgeface.detection.terms import floats, pick
from edgeface.detection.verifier import Predictions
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


class Candidates(NamedTuple, Generic[Value]):
    """One for each proposal."""

    boxes: Value  # (n, 4) centre, width and height in the picture, as if the face were not rolled
    upright: Value  # (n, 4) the same of the box around it
    odds: Value  # (n, 1) log odds
    yaw: Value  # (n, 1)
    best: Any  # the rows that no better candidate overlaps, best first
    pose: Value | None = None  # (n, 12) pitch, roll and landmarks in the picture


class Found(NamedTuple, Generic[Value]):
    boxes: Value  # (n, 4) x, y, width, height
    scores: Value  # (n,)
    yaw: Value  # (n,)
    pitch: Value | None = None  # (n,)
    roll: Value | None = None  # (n,)
    landmarks: Value | None = None  # (n, 5, 2)


def choose(
    reporting: Reporting, whole: RotatedBoxes[Floats], predictions: Predictions[Floats]
) -> Candidates[Floats]:
    upright = boxes.enclose(*whole)
    best = boxes.suppress(upright, predictions.odds, reporting.overlap)
    return Candidates(whole.boxes, upright, predictions.odds, predictions.yaw, best, predictions.pose)


def choose_graph(
    reporting: Reporting, whole: RotatedBoxes[Var], predictions: Predictions[Var]
) -> Candidates[Var]:
    upright = boxes.enclose_graph(*whole)
    best = boxes.suppress_graph(upright, predictions.odds, reporting.overlap)
    return Candidates(whole.boxes, upright, predictions.odds, predictions.yaw, best, predictions.pose)


def probability(reporting: Reporting, odds: Floats) -> Floats:
    damped = np.minimum(odds, reporting.damping * odds + (1 - reporting.damping) * reporting.certain_odds)
    return np.asarray(1 / (1 + np.exp(-damped)), np.float32)


def probability_graph(reporting: Reporting, odds: Var) -> Var:
    # onnxruntime's Sigmoid is an approximation that would bring the ties back.
    short = op.leaky_relu(op.sub(floats(reporting.certain_odds), odds), alpha=reporting.damping)
    certain = floats(math.exp(reporting.certain_odds))
    return op.div(certain, op.add(op.exp(short), certain))


def report(
    reporting: Reporting,
    image: NDArray[np.uint8],
    candidates: Candidates[Floats],
    limits: Limits[float],
    threshold: float,
) -> Found[Floats]:
    """The best that are within the size limits and reach the threshold, clipped to the picture."""
    visible, scores = boxes.clip(candidates.upright, image), probability(reporting, candidates.odds[:, 0])
    heights, slack = candidates.boxes[:, 3], reporting.size_slack
    passed = (scores >= threshold) & (visible[:, 2:].min(axis=1) >= reporting.least_visible)
    passed &= (heights >= slack * limits.min_size) & (slack * heights <= limits.max_size)
    rows = candidates.best[passed[candidates.best]]
    found = Found(visible[rows], scores[rows], candidates.yaw[rows, 0])
    if candidates.pose is None:
        return found
    pose = candidates.pose[rows]
    return found._replace(pitch=pose[:, 0], roll=pose[:, 1], landmarks=pose[:, 2:].reshape(-1, 5, 2))


def report_graph(
    reporting: Reporting, image: Var, candidates: Candidates[Var], limits: Limits[Var], threshold: Var
) -> Found[Var]:
    visible, scores = (
        boxes.clip_graph(candidates.upright, image),
        probability_graph(reporting, candidates.odds),
    )
    heights, slack = pick(candidates.boxes, 3), floats(reporting.size_slack)
    margins = [
        op.sub(scores, threshold),
        op.sub(pick(visible, 2, 3), floats(reporting.least_visible)),
        op.sub(op.div(heights, slack), limits.min_size),
        op.sub(limits.max_size, op.mul(heights, slack)),
    ]
    passed = op.greater_or_equal(op.reduce_min(op.concat(margins, axis=1), op.const([1])), floats(0))
    rows = op.gather(candidates.best, rows_where_graph(op.gather(passed, candidates.best)))
    numbers = (op.reshape(op.gather(field, rows), op.const([-1])) for field in (scores, candidates.yaw))
    found = Found(op.gather(visible, rows), *numbers)
    if candidates.pose is None:
        return found
    pose = op.gather(candidates.pose, rows)
    pitch, roll, landmarks = (
        op.gather(pose, op.const(part), axis=1) for part in (0, 1, np.arange(2, 12).reshape(5, 2))
    )
    return found._replace(pitch=pitch, roll=roll, landmarks=landmarks)
