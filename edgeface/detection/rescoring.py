"""Judge doubtful candidates and turned heads again, on further patches cut at their corrected boxes.

This is for interpolated patches. Sampled ones have `refinement` instead.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.patches import RotatedBoxes
from edgeface.detection.reporting import Candidates
from edgeface.detection.scan import Proposals, rows_where_graph
from edgeface.detection.terms import floats, pick
from edgeface.detection.verifier import Verifier, verify, verify_graph
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored


@Stored("rescoring", keys={"yaw_limit": "turned"})
@dataclass(frozen=True)
class Rescoring:
    doubt: tuple[float, float]  # the least and the most log odds
    zooms: tuple[float, ...]  # the sides of the further patches, relative to the usual one
    # Past these degrees a yaw depends much on how the patch was cut, so even a sure face is judged again,
    # and the yaws are averaged like the odds. 0 for neither.
    yaw_limit: float = 0.0


# What new models on such filters get; a stored one states its own.
RESCORING = Rescoring(doubt=(1.5, 4.5), zooms=(0.93, 1.07), yaw_limit=45.0)


def doubtful(rescoring: Rescoring, candidates: Candidates[Floats]) -> NDArray[np.intp]:
    best: NDArray[np.intp] = candidates.best
    odds = candidates.odds[best, 0]
    unsure = odds < rescoring.doubt[1]
    if rescoring.yaw_limit:
        unsure |= np.abs(candidates.yaw[best, 0]) > rescoring.yaw_limit
    return best.compress((odds > rescoring.doubt[0]) & unsure)


def doubtful_graph(rescoring: Rescoring, candidates: Candidates[Var]) -> Var:
    odds, (least, most) = op.gather(candidates.odds, candidates.best), map(floats, rescoring.doubt)
    unsure = op.less(odds, most)
    if rescoring.yaw_limit:
        degrees = op.abs(op.gather(candidates.yaw, candidates.best))
        unsure = op.or_(unsure, op.greater(degrees, floats(rescoring.yaw_limit)))
    return op.gather(candidates.best, rows_where_graph(op.and_(op.greater(odds, least), unsure)))


def rescore(
    rescoring: Rescoring,
    verifier: Verifier,
    planes: Any,
    corrected: Proposals[Floats],
    candidates: Candidates[Floats],
    rows: NDArray[np.intp],
) -> Candidates[Floats]:
    """Average these rows' predictions with the further ones, and sort the best afresh."""
    odds, yaw, (boxes, rotations) = candidates.odds.copy(), candidates.yaw.copy(), corrected.places
    for zoom in rescoring.zooms:
        places = RotatedBoxes(boxes[rows] * np.array([1, 1, zoom, zoom], np.float32), rotations[rows])
        further = verify(verifier, planes, places, corrected.scores[rows])
        odds[rows] += further.odds
        yaw[rows] += further.yaw
    for sums in odds, yaw:
        sums[rows] /= 1 + len(rescoring.zooms)
    order = np.argsort(-odds[candidates.best, 0], kind="stable")
    return candidates._replace(
        odds=odds, yaw=yaw if rescoring.yaw_limit else candidates.yaw, best=candidates.best[order]
    )


def rescore_graph(
    rescoring: Rescoring,
    verifier: Verifier,
    planes: Any,
    corrected: Proposals[Var],
    candidates: Candidates[Var],
    rows: Var,
) -> Candidates[Var]:
    count, before = len(rescoring.zooms), [candidates.odds, candidates.yaw, candidates.best]

    def averaged(first: Var, further: Var) -> Var:
        every = op.concat([op.gather(first, rows), op.reshape(further, op.const([-1, count]))], axis=1)
        means = op.reduce_mean(every, op.const([1]))
        return op.scatter_elements(first, op.unsqueeze(rows, op.const([1])), means)

    def again() -> list[Var]:
        table = op.concat([*corrected.places, corrected.scores], axis=1)
        factors = np.ravel([[1, 1, zoom, zoom, 1, 1, 1] for zoom in rescoring.zooms])
        copies = op.mul(op.tile(op.gather(table, rows), op.const([1, count])), floats(factors))
        copies = op.reshape(copies, op.const([-1, 7]))
        places = RotatedBoxes(pick(copies, 0, 1, 2, 3), pick(copies, 4, 5))
        further = verify_graph(verifier, planes, places, pick(copies, 6))
        odds, best = averaged(candidates.odds, further.odds), candidates.best
        yaw = averaged(candidates.yaw, further.yaw) if rescoring.yaw_limit else op.identity(candidates.yaw)
        _, order = op.top_k(op.reshape(op.gather(odds, best), op.const([-1])), op.shape(best))
        return [odds, yaw, op.gather(best, order)]

    # Most pictures have no such row, and operators cost time even on none.
    odds, yaw, best = op.if_(
        op.cast(op.size(rows), to=np.bool_),
        then_branch=again,
        else_branch=lambda: [*map(op.identity, before)],
    )
    return candidates._replace(odds=odds, yaw=yaw, best=best)
