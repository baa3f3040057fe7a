"""The verifier: cut each proposal out afresh, and let the fused machine (Li et al.) judge it."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.features import FrontEnd, Value, describe, describe_graph, mirror_order
from edgeface.detection.patches import PatchSampler, RotatedBoxes
from edgeface.detection.stages import Stages
from edgeface.detection.terms import Linear, column, floats, mix, pick, read_out, read_out_graph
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


class Predictions(NamedTuple, Generic[Value]):
    odds: Value  # (n, 1) log odds
    yaw: Value  # (n, 1)
    moves: Value  # (n, 4) as `Verifier.correction`, for the patch as it was cut
    pose: Value | None = None  # (n, POSE) likewise


def mirror(side: Linear, order: np.ndarray, descriptors: Floats) -> tuple[Floats, Floats]:
    """Mirror the faces that look right, as the machine knows views from 0 to 90 degrees only.

    Returns the oriented descriptors and the rough yaw (n, 1).
    """
    rough = read_out(side, descriptors)
    return np.where(rough < 0, descriptors[:, order], descriptors), rough


def mirror_graph(side: Linear, order: np.ndarray, descriptors: Var) -> tuple[Var, Var]:
    rough = read_out_graph(side, descriptors)
    mirrored = op.gather(descriptors, op.const(order), axis=1)
    return op.where(op.less(rough, floats(0)), mirrored, descriptors), rough


def predict(verifier: Verifier, descriptors: Floats, scan_scores: Floats) -> Predictions[Floats]:
    oriented, rough = mirror(
        verifier.side, mirror_order(verifier.front_end, verifier.patches.size), descriptors
    )
    votes = evidence(verifier.machine, oriented).astype(np.float32)
    odds = read_out(verifier.odds, np.hstack([votes, scan_scores]))
    for site in verifier.sites:
        odds += expand(site, oriented)
    sign = np.where(rough < 0, np.float32(-1), np.float32(1))
    lines = read_out(verifier.yaw, np.hstack([votes, np.abs(rough)]))
    yaw = sign * np.clip(lines.max(axis=1, keepdims=True), 0, 90)
    moves = read_out(verifier.correction, oriented)
    moves[:, :1] *= sign
    if not verifier.pose:
        return Predictions(odds, yaw, moves)
    pose = read_out(verifier.pose, oriented)
    return Predictions(odds, yaw, moves, np.where(rough < 0, pose[:, MIRRORED_POSE] * MIRRORED_SIGNS, pose))


def predict_graph(verifier: Verifier, descriptors: Var, scan_scores: Var) -> Predictions[Var]:
    oriented, rough = mirror_graph(
        verifier.side, mirror_order(verifier.front_end, verifier.patches.size), descriptors
    )
    votes = evidence_graph(verifier.machine, oriented)
    odds = read_out_graph(verifier.odds, op.concat([votes, scan_scores], axis=1))
    for site in verifier.sites:
        odds = op.add(odds, expand_graph(site, oriented))
    mirrored = op.less(rough, floats(0))
    signs = op.where(mirrored, floats([-1, 1, 1, 1]), floats(1))
    lines = read_out_graph(verifier.yaw, op.concat([votes, op.abs(rough)], axis=1))
    yaw = op.clip(op.reduce_max(lines, op.const([1])), floats(0), floats(90))
    moves = op.mul(signs, read_out_graph(verifier.correction, oriented))
    predictions = Predictions(odds, op.mul(pick(signs, 0), yaw), moves)
    if not verifier.pose:
        return predictions
    pose = read_out_graph(verifier.pose, oriented)
    return predictions._replace(
        pose=op.where(mirrored, mix(pose, np.eye(POSE)[:, MIRRORED_POSE] * MIRRORED_SIGNS), pose)
    )


def verify(
    verifier: Verifier, planes: Any, places: RotatedBoxes[Floats], scores: Floats
) -> Predictions[Floats]:
    """Cut, describe and predict. The pose is in the picture."""
    found = predict(verifier, describe(verifier.front_end, verifier.patches.cut(planes, places)), scores)
    return found if found.pose is None else found._replace(pose=pose_in_picture(places, found.pose))


def verify_graph(
    verifier: Verifier, planes: Any, places: RotatedBoxes[Var], scores: Var, stages: Stages | None = None
) -> Predictions[Var]:
    patches = verifier.patches.cut_graph(planes, places)
    descriptors = describe_graph(verifier.front_end, patches)
    found = predict_graph(verifier, descriptors, scores)
    if stages:
        stages.end("patches", patches)
        stages.end("verifier_filters", [descriptors])
        stages.end("fused_machine", found)
    return found if found.pose is None else found._replace(pose=pose_in_picture_graph(places, found.pose))


def pose_in_picture(places: RotatedBoxes[Floats], pose: Floats) -> Floats:
    """With the angles in degrees, and the landmarks in pixels."""
    axes = places.boxes[:, 3:] * (places.rotations @ [[1], [1j]])
    points = places.boxes[:, :2] @ [[1], [1j]] + axes * (pose[:, 2::2] + 1j * pose[:, 3::2])
    angles = np.degrees(pose[:, :2] + np.arcsin(places.rotations[:, 1:]) * [0, 1])
    return np.hstack([angles, points.astype(np.complex64).view(np.float32)]).astype(np.float32)


def pose_in_picture_graph(places: RotatedBoxes[Var], pose: Var) -> Var:
    axes, points = op.mul(pick(places.boxes, 3), places.rotations), column(pose, 2, POSE - 2)
    across = mix(points, np.kron(np.eye(5), [[0, 1], [-1, 0]]))  # each point, a quarter turn clockwise
    points = op.add(op.mul(points, pick(axes, 0)), op.mul(across, pick(axes, 1)))
    sines = op.clip(pick(places.rotations, 1), floats(-1), floats(1))
    angles = op.add(column(pose, 0, 2), op.mul(op.asin(sines), floats([0, 1])))
    return op.concat(
        [op.mul(angles, floats(180 / np.pi)), op.add(points, pick(places.boxes, *[0, 1] * 5))], axis=1
    )


def correct(places: RotatedBoxes[Floats], moves: Floats) -> RotatedBoxes[Floats]:
    (cos, sin), (right, down), heights = places.rotations.T, moves[:, :2].T, places.boxes[:, 3:]
    shift = np.column_stack([right * cos - down * sin, right * sin + down * cos])
    return places._replace(
        boxes=np.hstack([places.boxes[:, :2] + heights * shift, heights * np.exp(moves[:, 2:])])
    )


def correct_graph(places: RotatedBoxes[Var], moves: Var) -> RotatedBoxes[Var]:
    products = op.mul(pick(moves, 0, 0, 1, 1), pick(places.rotations, 0, 1, 0, 1))
    shift = mix(products, [[1, 0], [0, 1], [0, 1], [-1, 0]])
    steps = op.mul(op.concat([shift, op.exp(pick(moves, 2, 3))], axis=1), pick(places.boxes, 3))
    return places._replace(boxes=op.add(steps, op.mul(places.boxes, floats([1, 1, 0, 0]))))
