"""The scan: reject most windows of a search with reduced sets (Romdhani et al.), and propose the rest."""

import math
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.boxes import DROPPED, suppress, suppress_graph
from edgeface.detection.canvas import CanvasSearch
from edgeface.detection.features import Value
from edgeface.detection.one_pass import OnePassSearch, SampledSearch
from edgeface.detection.patches import RotatedBoxes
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


class Proposals(NamedTuple, Generic[Value]):
    """Likely faces."""

    places: RotatedBoxes[Value]
    scores: Value  # (n, 1) from the last stage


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


def place(scan: Scan, alive: Windows[Floats]) -> Floats:
    """Move each window onto its face: centre, width and height."""
    moves, nominal = read_out(scan.placement, alive.descriptors), alive.anchors[:, 2:3]
    sizes = nominal * np.exp(moves[:, 2:3]) * np.array([scan.search.shapes.aspect, 1], np.float32)
    return np.hstack([alive.anchors[:, :2] + nominal * moves[:, :2], sizes])


def place_graph(scan: Scan, alive: Windows[Var]) -> Var:
    shift = read_out_graph(scan.placement.outputs([0, 1]), alive.descriptors)
    logs = read_out_graph(
        scan.placement.outputs([2, 2], [math.log(scan.search.shapes.aspect), 0]), alive.descriptors
    )
    moves = op.mul(op.concat([shift, op.exp(logs)], axis=1), pick(alive.anchors, 2))
    return op.add(moves, op.gemm(alive.anchors, floats(np.eye(ANCHOR, 4) * [1, 1, 0, 0])))


def rotations(scan: Scan, descriptors: Floats) -> Floats:
    roll = read_out(scan.placement, descriptors)[:, 3:]
    return np.hstack([np.cos(roll), np.sin(roll)])


def rotations_graph(scan: Scan, descriptors: Var) -> Var:
    return op.sin(read_out_graph(scan.placement.outputs([3, 3], [math.pi / 2, 0]), descriptors))


def _drops_low_faces(scan: Scan) -> bool:
    return isinstance(scan.search, OnePassSearch) and scan.search.handover > 0


def propose(
    scan: Scan,
    searched: SearchResult[Floats],
    alive: Windows[Floats],
    scores: Floats,
    most: int | None = None,
) -> Proposals[Floats]:
    """Keep about one of the surviving windows a face, best first, before the costly stage. At most `most`."""
    boxes = place(scan, alive)
    if _drops_low_faces(scan):
        tall = boxes[:, 3] >= alive.anchors[:, 3]
        alive, boxes, scores = Windows(*(field[tall] for field in alive)), boxes[tall], scores[tall]
    rows = suppress(searched.to_picture(boxes, boxes), scores, scan.search.shapes.overlap)[:most]
    return Proposals(RotatedBoxes(boxes[rows], rotations(scan, alive.descriptors[rows])), scores[rows])


def propose_graph(
    scan: Scan, searched: SearchResult[Var], alive: Windows[Var], scores: Var, most: Var | None = None
) -> Proposals[Var]:
    boxes = place_graph(scan, alive)
    if _drops_low_faces(scan):  # suppression passes over a score this low
        scores = op.where(op.less(pick(boxes, 3), pick(alive.anchors, 3)), floats(DROPPED), scores)
    rows = suppress_graph(searched.to_picture(boxes, boxes), scores, scan.search.shapes.overlap, most)
    places = RotatedBoxes(op.gather(boxes, rows), rotations_graph(scan, op.gather(alive.descriptors, rows)))
    return Proposals(places, op.gather(scores, rows))
