"""The verifier: cut each proposal out afresh, and let the fused machine (Li et al.) judge it."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.features import FrontEnd, Value, describe, describe_graph, mirror_order
from edgeface.detection.patches import PatchSampler, RotatedBoxes
from edgeface.detection.stages import Stages
from edgeface.detection.tables import Table, affine
from edgeface.detection.terms import Linear, floats, read_out, read_out_graph
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.kernels.evidence import FusedMachine, evidence, evidence_graph
from edgeface.kernels.expansion import Expansion, expand, expand_graph

# A pose is the pitch and the roll in radians, then x and y of five landmarks from the patch's centre, in
# proposed heights. Mirroring swaps the eyes and the mouth's corners, and negates the roll and every x.
POSE = 12
MIRRORED_POSE = np.array([0, 1, 4, 5, 2, 3, 6, 7, 10, 11, 8, 9])
MIRRORED_SIGNS = np.array([1, -1] + [-1, 1] * 5, np.float32)


@Stored("verifier")
@dataclass(frozen=True)
class Verifier:
    patches: PatchSampler
    front_end: FrontEnd
    side: Linear  # descriptor -> a rough yaw, which mirroring negates
    machine: FusedMachine  # oriented descriptor -> evidence for each view and, last, for no face
    odds: Linear  # evidence, the scan's score -> log odds of a face
    yaw: Linear  # evidence, the rough yaw's size -> degrees, of which the largest counts
    correction: (
        Linear  # oriented descriptor -> shift right and down, log width and log height, in proposed heights
    )
    sites: tuple[Expansion, ...] = ()  # oriented descriptor -> change of log odds; one for each adaptation
    pose: Linear | None = None  # oriented descriptor -> pose
    # Oriented descriptor -> one more input of the machine: the direction that best tells faces from the rest,
    # enlarged. Its own variance is small, so principal components would drop it.
    emphasis: Linear | None = None


class Predictions(NamedTuple, Generic[Value]):
    odds: Value  # (n, 1) log odds
    yaw: Value  # (n, 1)
    moves: Value  # (n, 4) as `Verifier.correction`, for the patch as it was cut
    pose: Value  # (n, POSE) likewise; zeros from a verifier that has none


_WIDTHS: Any = Predictions._make((1, 1, 4, POSE))


def mirror(side: Linear, order: np.ndarray, descriptors: Floats) -> tuple[Floats, Floats]:
    """Mirror the faces that look right, as the machine knows views from 0 to 90 degrees only.

    Returns the oriented descriptors and the rough yaw (n, 1).
    """
    rough = read_out(side, descriptors)
    return np.where(rough < 0, descriptors[:, order], descriptors), rough


def emphasised(emphasis: Linear | None, oriented: Floats) -> Floats:
    return np.hstack([oriented, read_out(emphasis, oriented)]) if emphasis else oriented


def predict(verifier: Verifier, descriptors: Floats, scan_scores: Floats) -> Predictions[Floats]:
    oriented, rough = mirror(
        verifier.side, mirror_order(verifier.front_end, verifier.patches.size), descriptors
    )
    votes = evidence(verifier.machine, emphasised(verifier.emphasis, oriented)).astype(np.float32)
    odds = read_out(verifier.odds, np.hstack([votes, scan_scores]))
    for site in verifier.sites:
        odds += expand(site, oriented)
    sign = np.where(rough < 0, np.float32(-1), np.float32(1))
    lines = read_out(verifier.yaw, np.hstack([votes, np.abs(rough)]))
    yaw = sign * np.clip(lines.max(axis=1, keepdims=True), 0, 90)
    moves = read_out(verifier.correction, oriented)
    moves[:, :1] *= sign
    pose = read_out(verifier.pose, oriented) if verifier.pose else np.zeros((len(odds), POSE), np.float32)
    return Predictions(odds, yaw, moves, np.where(rough < 0, pose[:, MIRRORED_POSE] * MIRRORED_SIGNS, pose))


def predict_graph(verifier: Verifier, descriptors: Var, proposals: Table) -> Table:
    """A table of `Predictions`, for one with the scan's `scores`."""

    def yaw_lines(votes: Floats, size: Floats) -> Floats:
        return read_out(verifier.yaw, np.hstack([votes, size]))

    def as_oriented(row: Any, *fields: Floats) -> Predictions[Floats]:
        oriented, votes, yaw, *changes = fields
        odds = read_out(verifier.odds, np.hstack([votes, row.scores])) + sum(changes)
        pose = read_out(verifier.pose, oriented) if verifier.pose else np.zeros((len(odds), POSE), np.float32)
        return Predictions(odds, yaw, read_out(verifier.correction, oriented), pose)

    def as_mirrored(found: Predictions[Floats]) -> Predictions[Floats]:
        pose = found.pose[:, MIRRORED_POSE] * MIRRORED_SIGNS
        return found._replace(
            yaw=-found.yaw, moves=found.moves * np.array([-1, 1, 1, 1], np.float32), pose=pose
        )

    rough = read_out_graph(verifier.side, descriptors)
    mirrored, order = op.less(rough, floats(0)), mirror_order(verifier.front_end, verifier.patches.size)
    oriented = op.where(mirrored, op.gather(descriptors, op.const(order), axis=1), descriptors)
    given = (
        op.concat([oriented, read_out_graph(verifier.emphasis, oriented)], axis=1)
        if verifier.emphasis
        else oriented
    )
    votes = Table(evidence_graph(verifier.machine, given), len(verifier.odds.weights) - 1)
    yaw = op.reduce_max(affine(yaw_lines, votes, op.abs(rough)), op.const([1]))
    yaw = op.clip(yaw, floats(0), floats(90))
    changes = (expand_graph(site, oriented) for site in verifier.sites)
    found = Table(affine(as_oriented, proposals, Table(oriented, len(order)), votes, yaw, *changes), _WIDTHS)
    return found.holding(op.where(mirrored, affine(as_mirrored, found), found.matrix))


def judge(
    verifier: Verifier, planes: Any, places: RotatedBoxes[Floats], scores: Floats
) -> Predictions[Floats]:
    """Cut, describe and predict."""
    return predict(verifier, describe(verifier.front_end, verifier.patches.cut(planes, places)), scores)


def judge_graph(verifier: Verifier, planes: Any, candidates: Table, stages: Stages | None = None) -> Table:
    end = stages.end if stages else lambda _, result: result
    patches = verifier.patches.cut_graph(planes, candidates)
    chroma = patches.chroma and end("patches", patches.chroma)
    patches = patches._replace(grey=end("patches", patches.grey), chroma=chroma)
    descriptors = end("verifier_filters", describe_graph(verifier.front_end, patches))
    found = predict_graph(verifier, descriptors, candidates)
    return found.holding(end("fused_machine", found.matrix))


def verify(
    verifier: Verifier, planes: Any, places: RotatedBoxes[Floats], scores: Floats
) -> Predictions[Floats]:
    """`judge`, with the pose in the picture."""
    found = judge(verifier, planes, places, scores)
    return found._replace(pose=pose_in_picture(places, found.pose))


def pose_in_picture(places: RotatedBoxes[Floats], pose: Floats) -> Floats:
    """With the angles in degrees, and the landmarks in pixels."""
    axes = places.boxes[:, 3:] * (places.rotations @ [[1], [1j]])
    points = places.boxes[:, :2] @ [[1], [1j]] + axes * (pose[:, 2::2] + 1j * pose[:, 3::2])
    angles = np.degrees(pose[:, :2] + np.arcsin(places.rotations[:, 1:]) * [0, 1])
    return np.hstack([angles, points.astype(np.complex64).view(np.float32)]).astype(np.float32)


def correct(places: RotatedBoxes[Floats], moves: Floats) -> RotatedBoxes[Floats]:
    (cos, sin), (right, down), heights = places.rotations.T, moves[:, :2].T, places.boxes[:, 3:]
    shift = np.column_stack([right * cos - down * sin, right * sin + down * cos])
    return places._replace(
        boxes=np.hstack([places.boxes[:, :2] + heights * shift, heights * np.exp(moves[:, 2:])])
    )
