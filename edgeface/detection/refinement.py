"""Verify a face once more, on a patch cut at its corrected box, if the first left it in doubt.

The scores and yaws of the two patches are averaged. The box and the pose are the second's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.candidates import WIDTHS, Candidates, choose, choose_graph, update, update_graph
from edgeface.detection.stages import Stages
from edgeface.detection.tables import Table, affine
from edgeface.detection.terms import floats, mix
from edgeface.detection.verifier import Verifier, judge, judge_graph
from edgeface.graphs.opset import op, unknown_ranks
from edgeface.graphs.parts import Stored


@Stored("refinement")
@dataclass(frozen=True)
class Refinement:
    doubt: tuple[float, float]  # the least and the most log odds; a surer face is refined only past a limit:
    yaw_limit: float  # degrees, from which a yaw depends much on how the patch was cut
    move_limit: float  # of the first correction's shift and log height
    first_weight: float = 1.0  # of the first patch's odds to the second's, which is cut better


# What new models with filters get; a stored one states its own.
REFINEMENT = Refinement(doubt=(-1.0, 4.0), yaw_limit=55.0, move_limit=0.3, first_weight=0.4)


def _excesses(refinement: Refinement, found: Candidates) -> Floats:
    """Above zero for each reason to refine a face that is likely enough."""
    amounts = np.hstack([found.yaw, found.moves[:, [0, 1, 3]]])
    limits = np.array([refinement.yaw_limit, *[refinement.move_limit] * 3], np.float32)
    return np.hstack([refinement.doubt[1] - found.odds, amounts - limits, -amounts - limits])


def uncertain(refinement: Refinement, found: Candidates) -> NDArray[np.bool_]:
    """Which of them need a second patch."""
    return np.asarray(
        (_excesses(refinement, found).max(axis=1) > 0) & (found.odds[:, 0] > refinement.doubt[0])
    )


def uncertain_graph(refinement: Refinement, found: Table) -> Var:
    """The sum of the excesses, which any shortfall in the odds outweighs."""
    parts = op.relu(affine(lambda row: [_excesses(refinement, row), refinement.doubt[0] - row.odds], found))
    reasons = _excesses(refinement, Candidates._make(np.zeros((1, n)) for n in WIDTHS)).size
    return op.greater(mix(parts, [*[1] * reasons, -1e15]), floats(0))


def refine(
    refinement: Refinement, verifier: Verifier, planes: Any, waiting: Candidates, overlap: float
) -> Candidates:
    """Verify proposals, and keep one a face. For a search whose planes are the picture itself."""
    settled = waiting.take([])
    for _ in range(2):
        judged = judge(verifier, planes, waiting.places, waiting.scores)
        found = choose(settled.join(update(waiting, judged, refinement.first_weight)), overlap)
        needed = uncertain(refinement, found)
        waiting, settled = found.take(needed), found.take(~needed)
    return found


def refine_graph(
    refinement: Refinement, verifier: Verifier, planes: Any, waiting: Table, overlap: float, stages: Stages
) -> Table:
    """A loop holds the verifier once, and runs only while a row waits: operators cost time even on none."""

    def some(rows: Var) -> Var:
        return op.cast(op.shape(rows, end=1), to=np.bool_)

    def look(_: Var, __: Var, rows: Var, settled: Var, ___: Var) -> Sequence[Var]:
        before = waiting.holding(rows)
        after = update_graph(before, judge_graph(verifier, planes, before, stages), refinement.first_weight)
        every = op.concat([settled, after.matrix], axis=0)
        found = choose_graph(waiting.holding(every), overlap)
        needed = uncertain_graph(refinement, found)
        rows = found.where(needed).matrix
        return [some(rows), rows, found.where(op.not_(needed)).matrix, found.matrix]

    none = floats(np.zeros((0, sum(WIDTHS))))
    with unknown_ranks():
        *_, found = op.loop(op.const(2), some(waiting.matrix), [waiting.matrix, none, none], body=look)
    return waiting.holding(op.reshape(found, op.const([-1, sum(WIDTHS)])))
