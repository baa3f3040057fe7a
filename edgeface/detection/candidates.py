"""What is known of each proposal once it is verified, and keeping one of them a face."""

from typing import Any, NamedTuple

import numpy as np
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection import boxes
from edgeface.detection.patches import RotatedBoxes
from edgeface.detection.scan import Proposals
from edgeface.detection.tables import Table, affine
from edgeface.detection.terms import floats
from edgeface.detection.verifier import POSE, Predictions, correct, pose_in_picture
from edgeface.graphs.opset import op


class Candidates(NamedTuple):
    """Arrays (n, columns). A graph holds them as one `Table`."""

    boxes: Any  # as in `RotatedBoxes`, in the search's planes
    rotations: Any
    scores: Any  # the scan's
    odds: Any  # log odds, summed over the patches so far
    yaw: Any  # likewise
    moves: Any  # that the last patch asked for
    pose: Any  # pitch, roll and landmarks
    upright: Any  # centre, width and height of the box around the face, in the picture
    heights: Any  # the face's own, in the picture

    @property
    def places(self) -> RotatedBoxes[Floats]:
        return RotatedBoxes(self.boxes, self.rotations)

    def take(self, rows: Any) -> "Candidates":
        return Candidates(*(field[rows] for field in self))

    def join(self, others: "Candidates") -> "Candidates":
        return Candidates(*map(np.vstack, zip(self, others, strict=True)))


WIDTHS = Candidates(4, 2, 1, 1, 1, 4, POSE, 4, 1)


def unverified(proposals: Proposals[Floats]) -> Candidates:
    places, scores = proposals
    return Candidates(*places, scores, *(np.zeros((len(scores), n), np.float32) for n in WIDTHS[3:]))


def unverified_graph(proposals: Proposals[Var]) -> Table:
    def fields(boxes: Floats, rotations: Floats, scores: Floats) -> Candidates:
        return unverified(Proposals(RotatedBoxes(boxes, rotations), scores))

    return Table(affine(fields, *proposals.places, proposals.scores), WIDTHS)


def update(before: Candidates, found: Predictions[Floats], weight: float = 1) -> Candidates:
    """By what was predicted of patches that were cut at their boxes. Earlier odds count by `weight`."""
    corrected = correct(before.places, found.moves)
    return before._replace(
        boxes=corrected.boxes,
        odds=weight * before.odds + found.odds,
        yaw=before.yaw + found.yaw,
        moves=found.moves,
        pose=pose_in_picture(before.places, found.pose),
        upright=boxes.enclose(*corrected),
        heights=corrected.boxes[:, 3:],
    )


class _Lengths(NamedTuple):
    """In pixels. Each is a prediction times the face's height, and most are also times a cosine or a sine."""

    along: Any  # x and y of the corrected centre and of the landmarks, times the cosine
    across: Any  # the same a quarter turn clockwise, times the sine
    sizes: Any  # width and height
    extents: Any  # width times cosine, height times sine, height times cosine, width times sine


def update_graph(before: Table, found: Table, weight: float = 1) -> Table:
    def shares(found: Predictions[Floats], sizes: Floats) -> _Lengths:
        points = np.hstack([found.moves[:, :2], found.pose[:, 2:]])
        across = points @ np.kron(np.eye(6), [[0, 1], [-1, 0]])
        return _Lengths(points, across, sizes, sizes[:, [0, 1, 1, 0]])

    def factors(row: Candidates) -> _Lengths:
        turn = row.rotations
        return _Lengths(turn[:, [0] * 12], turn[:, [1] * 12], np.ones_like(turn), turn[:, [0, 1, 0, 1]])

    def updated(
        row: Candidates, found: Predictions[Floats], lengths: _Lengths, *others: Floats
    ) -> Candidates:
        (outer, roll), points = others, np.tile(row.boxes[:, :2], 6) + lengths.along + lengths.across
        return row._replace(
            boxes=np.hstack([points[:, :2], lengths.sizes]),
            odds=weight * row.odds + found.odds,
            yaw=row.yaw + found.yaw,
            moves=found.moves,
            pose=np.hstack([np.degrees(found.pose[:, :2] + roll * [0, 1]), points[:, 2:]]),
            upright=np.hstack([points[:, :2], outer]),
            heights=lengths.sizes[:, 1:],
        )

    sizes = op.exp(affine(lambda found: found.moves[:, 2:], found))
    products = op.mul(affine(shares, found, sizes), affine(factors, before))
    lengths = Table(op.mul(products, affine(lambda row: row.boxes[:, 3:], before)), _Lengths(12, 12, 2, 4))
    pairs = affine(lambda each: each.extents.reshape(-1, 2, 2), lengths)
    outer = op.reduce_l2(pairs, op.const([2]), keepdims=0)
    roll = op.asin(op.clip(affine(lambda row: row.rotations[:, 1:], before), floats(-1), floats(1)))
    return before.holding(affine(updated, before, found, lengths, outer, roll))


def in_picture(found: Candidates, proposed: Floats, to_picture: Any) -> Candidates:
    """For a search whose planes are not the picture itself."""
    heights = to_picture(found.boxes, proposed)[:, 3:]
    return found._replace(upright=to_picture(found.upright, proposed), heights=heights)


def in_picture_graph(found: Table, proposed: Var, to_picture: Any) -> Table:
    def moved(row: Candidates, upright: Floats, boxes: Floats) -> Candidates:
        return row._replace(upright=upright, heights=boxes[:, 3:])

    both = (Table(to_picture(each, proposed), 4) for each in (found.upright, found.boxes))
    return found.holding(affine(moved, found, *both))


def choose(found: Candidates, overlap: float) -> Candidates:
    """Those that no better one overlaps, best first."""
    return found.take(boxes.suppress(found.upright, found.odds, overlap))


def choose_graph(found: Table, overlap: float) -> Table:
    return found.holding(op.gather(found.matrix, boxes.suppress_graph(found.upright, found.odds, overlap)))
