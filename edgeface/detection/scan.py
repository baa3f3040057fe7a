"""The scan: reject most windows of a search with reduced sets (Romdhani et al.), and propose the rest."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.boxes import suppress, suppress_graph
from edgeface.detection.canvas import CanvasSearch
from edgeface.detection.one_pass import OnePassSearch, SampledSearch
from edgeface.detection.patches import RotatedBoxes
from edgeface.detection.tables import Table, affine
from edgeface.detection.terms import Linear, floats, pick, read_out, read_out_graph
from edgeface.detection.windows import ANCHOR, SearchResult, Windows
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.kernels.expansion import Expansion, expand, expand_graph

Search = SampledSearch | OnePassSearch | CanvasSearch


@Stored("reduced_set")
@dataclass(frozen=True)
class Stage:
    """A reduced set. Windows that score under the threshold go no further."""

    machine: Expansion
    threshold: float


@Stored("scan")
@dataclass(frozen=True)
class Scan:
    search: Search
    stages: tuple[Stage, ...]
    # Descriptor -> shift in x and y in nominal heights, log of height over nominal, and roll in radians.
    placement: Linear


class Proposals(NamedTuple):
    """Likely faces, as arrays (n, columns). A graph holds them as one `Table`."""

    boxes: Any  # as in `RotatedBoxes`
    rotations: Any
    rolls: Any  # the same in radians
    scores: Any  # from the last stage

    @property
    def places(self) -> RotatedBoxes[Floats]:
        return RotatedBoxes(self.boxes, self.rotations)


WIDTHS = Proposals(4, 2, 1, 1)
_STEEP = 1e15  # by which the least shortfall in height is a score that suppression passes over


def reject(stage: Stage, alive: Windows[Floats]) -> tuple[Windows[Floats], Floats]:
    """The windows that pass, and their scores (n, 1)."""
    scores = expand(stage.machine, alive.descriptors).astype(np.float32)
    rows = np.flatnonzero(scores >= stage.threshold)
    return Windows(*(field[rows] for field in alive)), scores[rows]


def reject_graph(stage: Stage, alive: Windows[Var]) -> tuple[Windows[Var], Var]:
    scores = expand_graph(stage.machine, alive.descriptors)
    passed = op.reshape(op.greater_or_equal(scores, floats(stage.threshold)), op.const([-1]))
    descriptors, anchors, scores = (op.compress(field, passed, axis=0) for field in (*alive, scores))
    return Windows(descriptors, anchors), scores


def place(scan: Scan, alive: Windows[Floats], scores: Floats) -> Proposals:
    """Move each window onto its face."""
    moves, nominal = read_out(scan.placement, alive.descriptors), alive.anchors[:, 2:3]
    sizes = nominal * np.exp(moves[:, 2:3]) * np.array([scan.search.shapes.aspect, 1], np.float32)
    boxes, rolls = np.hstack([alive.anchors[:, :2] + nominal * moves[:, :2], sizes]), moves[:, 3:]
    return Proposals(boxes, np.hstack([np.cos(rolls), np.sin(rolls)]), rolls, scores)


def place_graph(scan: Scan, alive: Windows[Var], scores: Var) -> Table:
    def read(columns: list[int], offsets: ArrayLike = 0) -> Var:
        return read_out_graph(scan.placement.outputs(columns, offsets), alive.descriptors)

    sizes = op.exp(read([2, 2], [math.log(scan.search.shapes.aspect), 0]))
    moves = op.mul(op.concat([read([0, 1]), sizes], axis=1), pick(alive.anchors, 2))
    boxes = op.gemm(alive.anchors, floats(np.eye(ANCHOR, 4) * [1, 1, 0, 0]), moves)
    rotations = op.sin(read([3, 3], [math.pi / 2, 0]))
    return Table(op.concat([boxes, rotations, read([3]), scores], axis=1), WIDTHS)


def _drops_low_faces(scan: Scan) -> bool:
    return isinstance(scan.search, OnePassSearch) and scan.search.handover > 0


def propose(
    scan: Scan,
    searched: SearchResult[Floats],
    alive: Windows[Floats],
    scores: Floats,
    most: int | None = None,
) -> Proposals:
    """Keep about one of the surviving windows a face, best first, before the costly stage. At most `most`."""
    found = place(scan, alive, scores)
    if _drops_low_faces(scan):
        found = Proposals._make(field[found.boxes[:, 3] >= alive.anchors[:, 3]] for field in found)
    rows = suppress(searched.to_picture(found.boxes, found.boxes), found.scores, scan.search.shapes.overlap)
    return Proposals._make(field[rows[:most]] for field in found)


def propose_graph(
    scan: Scan, searched: SearchResult[Var], alive: Windows[Var], scores: Var, most: Var | None = None
) -> Table:
    """`most` is as for `suppress_graph`."""
    found = place_graph(scan, alive, scores)
    boxes = found.boxes
    if _drops_low_faces(scan):
        shortfall = affine(lambda anchors: -_STEEP * anchors[:, 3:4], Table(alive.anchors, ANCHOR))
        scores = op.min([scores, affine(lambda row: _STEEP * row.boxes[:, 3:], found, plus=shortfall)])
    rows = suppress_graph(searched.to_picture(boxes, boxes), scores, scan.search.shapes.overlap, most)
    return found.holding(op.gather(found.matrix, rows))
