"""The verifier: cut each proposal out afresh, and let the fused machine (Li et al.) judge it."""

from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.features import FrontEnd, Value, mirror_order
from edgeface.detection.patches import Cutting, Places
from edgeface.detection.terms import Linear, floats, mix, pick, read_out, read_out_graph
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.kernels.evidence import FusedMachine, evidence, evidence_graph
from edgeface.kernels.expansion import Expansion, expand, expand_graph


@Stored("verifier")
@dataclass(frozen=True)
class Verifier:
    patches: Cutting
    front_end: FrontEnd
    side: Linear  # descriptor -> a rough yaw, which mirroring negates
    machine: FusedMachine  # turned descriptor -> evidence for each view and, last, for no face
    odds: Linear  # evidence, the scan's score -> log odds of a face
    yaw: Linear  # evidence, the rough yaw's size -> degrees, of which the largest counts
    correction: (
        Linear  # turned descriptor -> shift right and down, log width and log height, in proposed heights
    )
    sites: tuple[Expansion, ...] = ()  # turned descriptor -> change of log odds; one for each adaptation


class Verdicts(NamedTuple, Generic[Value]):
    odds: Value  # (n, 1) log odds
    yaw: Value  # (n, 1)
    moves: Value  # (n, 4) as `Verifier.correction`, for the patch as it was cut


def turn(side: Linear, order: np.ndarray, descriptors: Floats) -> tuple[Floats, Floats]:
    """Mirror the faces that look right, as the machine knows views from 0 to 90 degrees only.

    Returns the turned descriptors and the rough yaw (n, 1).
    """
    rough = read_out(side, descriptors)
    return np.where(rough < 0, descriptors[:, order], descriptors), rough


def turn_graph(side: Linear, order: np.ndarray, descriptors: Var) -> tuple[Var, Var]:
    rough = read_out_graph(side, descriptors)
    mirrored = op.gather(descriptors, op.const(order), axis=1)
    return op.where(op.less(rough, floats(0)), mirrored, descriptors), rough


def judge(verifier: Verifier, descriptors: Floats, scan_scores: Floats) -> Verdicts[Floats]:
    turned, rough = turn(verifier.side, mirror_order(verifier.front_end, verifier.patches.size), descriptors)
    votes = evidence(verifier.machine, turned).astype(np.float32)
    odds = read_out(verifier.odds, np.hstack([votes, scan_scores]))
    for site in verifier.sites:
        odds += expand(site, turned)
    sign = np.where(rough < 0, np.float32(-1), np.float32(1))
    lines = read_out(verifier.yaw, np.hstack([votes, np.abs(rough)]))
    yaw = sign * np.clip(lines.max(axis=1, keepdims=True), 0, 90)
    moves = read_out(verifier.correction, turned)
    moves[:, :1] *= sign
    return Verdicts(odds, yaw, moves)


def judge_graph(verifier: Verifier, descriptors: Var, scan_scores: Var) -> Verdicts[Var]:
    turned, rough = turn_graph(
        verifier.side, mirror_order(verifier.front_end, verifier.patches.size), descriptors
    )
    votes = evidence_graph(verifier.machine, turned)
    odds = read_out_graph(verifier.odds, op.concat([votes, scan_scores], axis=1))
    for site in verifier.sites:
        odds = op.add(odds, expand_graph(site, turned))
    signs = op.where(op.less(rough, floats(0)), floats([-1, 1, 1, 1]), floats(1))
    lines = read_out_graph(verifier.yaw, op.concat([votes, op.abs(rough)], axis=1))
    yaw = op.clip(op.reduce_max(lines, op.const([1])), floats(0), floats(90))
    return Verdicts(
        odds, op.mul(pick(signs, 0), yaw), op.mul(signs, read_out_graph(verifier.correction, turned))
    )


def correct(places: Places[Floats], moves: Floats) -> Places[Floats]:
    (cos, sin), (right, down), heights = places.turns.T, moves[:, :2].T, places.boxes[:, 3:]
    shift = np.column_stack([right * cos - down * sin, right * sin + down * cos])
    return places._replace(
        boxes=np.hstack([places.boxes[:, :2] + heights * shift, heights * np.exp(moves[:, 2:])])
    )


def correct_graph(places: Places[Var], moves: Var) -> Places[Var]:
    products = op.mul(pick(moves, 0, 0, 1, 1), pick(places.turns, 0, 1, 0, 1))
    shift = mix(products, [[1, 0], [0, 1], [0, 1], [-1, 0]])
    steps = op.mul(op.concat([shift, op.exp(pick(moves, 2, 3))], axis=1), pick(places.boxes, 3))
    return places._replace(boxes=op.add(steps, op.mul(places.boxes, floats([1, 1, 0, 0]))))
