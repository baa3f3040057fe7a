"""Verify a face once more, on a patch cut at its corrected box, if the first left it in doubt.

The scores and yaws of the two patches are averaged. The box and the pose are the second's.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection import verifier
from edgeface.detection.patches import RotatedBoxes
from edgeface.detection.reporting import Candidates, Reporting, choose, choose_graph
from edgeface.detection.scan import Proposals, rows_where_graph
from edgeface.detection.terms import floats, pick
from edgeface.detection.verifier import Predictions, Verifier
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored


@Stored("refinement")
@dataclass(frozen=True)
class Refinement:
    doubt: tuple[float, float]  # the least and the most log odds; a surer face is refined only past a limit:
    yaw_limit: float  # degrees, from which a yaw depends much on how the patch was cut
    move_limit: float  # of the first correction's shift and log height


# What new models with filters get; a stored one states its own.
REFINEMENT = Refinement(doubt=(-1.5, 5.0), yaw_limit=55.0, move_limit=0.2)


def _limits(refinement: Refinement) -> Floats:
    return np.array([refinement.yaw_limit, *[refinement.move_limit] * 3], np.float32)


def uncertain(refinement: Refinement, first: Predictions[Floats], best: NDArray[np.intp]) -> NDArray[np.intp]:
    """Those of the `best` rows that need a second patch."""
    (least, most), odds = refinement.doubt, first.odds[:, 0]
    past = (np.abs(np.hstack([first.yaw, first.moves[:, [0, 1, 3]]])) / _limits(refinement)).max(axis=1) > 1
    return best.compress(((odds > least) & ((odds < most) | past))[best])


def uncertain_graph(refinement: Refinement, first: Predictions[Var], best: Var) -> Var:
    least, most = map(floats, refinement.doubt)
    shares = op.div(
        op.abs(op.concat([first.yaw, pick(first.moves, 0, 1, 3)], axis=1)), floats(_limits(refinement))
    )
    past = op.greater(op.reduce_max(shares, op.const([1])), floats(1))
    needed = op.and_(op.greater(first.odds, least), op.or_(op.less(first.odds, most), past))
    return op.gather(best, rows_where_graph(op.gather(needed, best)))


def refine(
    parts: Verifier,
    reporting: Reporting,
    planes: Any,
    corrected: Proposals[Floats],
    candidates: Candidates[Floats],
    rows: NDArray[np.intp],
) -> Candidates[Floats]:
    """For a search whose planes are the picture itself."""
    boxes, rotations = corrected.places
    places = RotatedBoxes(boxes[rows], rotations[rows])
    second = verifier.verify(parts, planes, places, corrected.scores[rows])
    boxes, odds, yaw = boxes.copy(), candidates.odds.copy(), candidates.yaw.copy()
    boxes[rows] = verifier.correct(places, second.moves).boxes
    odds[rows], yaw[rows] = (odds[rows] + second.odds) / 2, (yaw[rows] + second.yaw) / 2
    if (pose := candidates.pose) is not None:
        pose = pose.copy()
        pose[rows] = second.pose
    return choose(reporting, RotatedBoxes(boxes, rotations), Predictions(odds, yaw, second.moves, pose))


def refine_graph(
    parts: Verifier,
    reporting: Reporting,
    planes: Any,
    corrected: Proposals[Var],
    candidates: Candidates[Var],
    rows: Var,
) -> Candidates[Var]:
    def put(table: Var, values: Var) -> Var:
        return op.scatter_nd(table, op.unsqueeze(rows, op.const([1])), values)

    def averaged(first: Var, second: Var) -> Var:
        return put(first, op.mul(op.add(op.gather(first, rows), second), floats(0.5)))

    def refined() -> Candidates[Var]:
        boxes, rotations = corrected.places
        places = RotatedBoxes(op.gather(boxes, rows), op.gather(rotations, rows))
        second = verifier.verify_graph(parts, planes, places, op.gather(corrected.scores, rows))
        boxes = put(boxes, verifier.correct_graph(places, second.moves).boxes)
        odds, yaw = averaged(candidates.odds, second.odds), averaged(candidates.yaw, second.yaw)
        pose = candidates.pose and second.pose and put(candidates.pose, second.pose)
        return choose_graph(
            reporting, RotatedBoxes(boxes, rotations), Predictions(odds, yaw, second.moves, pose)
        )

    # Many pictures have no such row, and operators cost time even on none.
    return Candidates(
        *op.if_(
            op.cast(op.size(rows), to=np.bool_),
            then_branch=lambda: [field for field in refined() if field is not None],
            else_branch=lambda: [op.identity(field) for field in candidates if field is not None],
        )
    )
