"""Judge doubtful candidates and turned heads again, on further patches cut at their corrected boxes.

This is for interpolated patches. Sampled ones have `refinement` instead.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.detection.candidates import WIDTHS, Candidates
from edgeface.detection.tables import Table, affine
from edgeface.detection.terms import floats
from edgeface.detection.verifier import Verifier, judge, judge_graph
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


def doubtful(rescoring: Rescoring, found: Candidates) -> NDArray[np.bool_]:
    unsure = (found.odds < rescoring.doubt[1]) | (np.abs(found.yaw) > (rescoring.yaw_limit or np.inf))
    return np.ravel((found.odds > rescoring.doubt[0]) & unsure)


def doubtful_graph(rescoring: Rescoring, found: Table) -> Var:
    odds, (least, most) = found.odds, map(floats, rescoring.doubt)
    unsure = op.or_(op.less(odds, most), op.greater(op.abs(found.yaw), floats(rescoring.yaw_limit or np.inf)))
    return op.reshape(op.and_(op.greater(odds, least), unsure), op.const([-1]))


def _zoomed(rescoring: Rescoring, found: Candidates) -> list[Candidates]:
    return [
        found._replace(boxes=found.boxes * np.array([1, 1, zoom, zoom], np.float32))
        for zoom in rescoring.zooms
    ]


def _averaged(rescoring: Rescoring, first: Candidates, *further: Any) -> Candidates:
    odds, yaw = np.mean([(each.odds, each.yaw) for each in (first, *further)], axis=0)
    return first._replace(odds=odds, yaw=yaw if rescoring.yaw_limit else first.yaw)


def rescore(rescoring: Rescoring, verifier: Verifier, planes: Any, found: Candidates) -> Candidates:
    """Average the doubtful rows' predictions with further ones, and sort all afresh."""
    first = found.take(rows := doubtful(rescoring, found))
    further = (judge(verifier, planes, each.places, each.scores) for each in _zoomed(rescoring, first))
    every = found.take(~rows).join(_averaged(rescoring, first, *further))
    return every.take(np.argsort(-every.odds[:, 0], kind="stable"))


def rescore_graph(rescoring: Rescoring, verifier: Verifier, planes: Any, found: Table) -> Table:
    first = found.where(rows := doubtful_graph(rescoring, found))

    def again() -> list[Var]:
        copies = affine(lambda row: list(map(np.hstack, _zoomed(rescoring, row))), first)
        further = judge_graph(
            verifier, planes, first.holding(op.reshape(copies, op.const([-1, sum(WIDTHS)])))
        )
        by_zoom = op.reshape(further.matrix, op.const([-1, len(rescoring.zooms), sum(further.widths)]))
        each = (further.holding(op.gather(by_zoom, op.const(n), axis=1)) for n in range(len(rescoring.zooms)))
        averaged = affine(lambda *parts: _averaged(rescoring, *parts), first, *each)
        every = found.holding(op.concat([found.where(op.not_(rows)).matrix, averaged], axis=0))
        odds = affine(lambda row: row.odds[:, 0], every)
        return [op.gather(every.matrix, op.top_k(odds, op.shape(odds))[1])]

    # Most pictures have no such row, and operators cost time even on none.
    some = op.cast(op.size(first.matrix), to=np.bool_)
    return found.holding(op.if_(some, then_branch=again, else_branch=lambda: [op.identity(found.matrix)])[0])
