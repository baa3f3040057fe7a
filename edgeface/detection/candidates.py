"""What is known of each proposal once it is verified, and keeping one of them a face."""

from typing import Any, NamedTuple

import numpy as np
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection import boxes
from edgeface.detection.patches import RotatedBoxes
from edgeface.detection.scan import Proposals
from edgeface.detection.tables import Table, affine
from edgeface.detection.verifier import POSE, Predictions, correct, pose_in_picture
from edgeface.graphs.opset import op


class Candidates(NamedTuple):
    """Arrays (n, columns). A graph holds them as one `Table`."""

    boxes: Any  # as in `RotatedBoxes`, in the search's planes
    rotations: Any
    rolls: Any
    scores: Any  # the scan's
    looked: Any  # 1 once a patch has been judged
    odds: Any  # log odds, averaged over the patches so far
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


WIDTHS = Candidates(4, 2, 1, 1, 1, 1, 1, 4, POSE, 4, 1)


def unverified(proposals: Proposals) -> Candidates:
    blanks = (np.zeros((len(proposals.scores), n), np.float32) for n in WIDTHS[len(proposals) :])
    return Candidates._make([*proposals, *blanks])


def unverified_graph(proposals: Table) -> Table:
    return Table(affine(unverified, proposals), WIDTHS)


def _earlier_shares(before: Candidates, weight: float) -> Floats:
    """In the odds and the yaw."""
    return np.asarray(before.looked * np.array([weight / (1 + weight), 0.5], np.float32))


def update(before: Candidates, found: Predictions[Floats], weight: float = 1) -> Candidates:
    """By what was predicted of patches that were cut at their boxes. Earlier odds count by `weight`."""
    corrected = correct(before.places, found.moves)
    new, old = (np.hstack([each.odds, each.yaw]) for each in (found, before))
    odds, yaw = np.hsplit(new + _earlier_shares(before, weight) * (old - new), 2)
    return before._replace(
        boxes=corrected.boxes,
        looked=np.ones_like(odds),
        odds=odds,
        yaw=yaw,
        moves=found.moves,
        pose=pose_in_picture(before.places, found.pose),
        upright=boxes.enclose(*corrected),
        heights=corrected.boxes[:, 3:],
    )


class _Products(NamedTuple):
    """All but the last are pixels: a prediction times the face's height, and most times a cosine or sine."""

    along: Any  # x and y of the corrected centre and of the landmarks, times the cosine
    across: Any  # the same a quarter turn clockwise, times the sine
    sizes: Any  # width and height
    extents: Any  # width times cosine, height times sine, height times cosine, width times sine
    earlier: Any  # what an earlier patch adds to the odds and the yaw


_PRODUCTS = _Products(12, 12, 2, 4, 2)


def update_graph(before: Table, found: Table, weight: float = 1) -> Table:
    def predictions(row: Candidates, found: Predictions[Floats], sizes: Floats) -> _Products:
        points = np.hstack([found.moves[:, :2], found.pose[:, 2:]])
        across = points @ np.kron(np.eye(6), [[0, 1], [-1, 0]])
        changes = np.hstack([row.odds - found.odds, row.yaw - found.yaw])
        return _Products(points, across, sizes, sizes[:, [0, 1, 1, 0]], changes)

    def factors(row: Candidates) -> _Products:
        turn, shares = row.rotations, _earlier_shares(row, weight)
        return _Products(
            turn[:, [0] * 12], turn[:, [1] * 12], np.ones_like(turn), turn[:, [0, 1, 0, 1]], shares
        )

    def heights(row: Candidates) -> list[Floats]:
        return [row.boxes[:, [3] * sum(_PRODUCTS[:-1])], np.ones_like(row.rotations)]

    def updated(row: Candidates, found: Predictions[Floats], made: _Products, outer: Floats) -> Candidates:
        points = np.tile(row.boxes[:, :2], 6) + made.along + made.across
        return row._replace(
            boxes=np.hstack([points[:, :2], made.sizes]),
            looked=np.ones_like(row.odds),
            odds=found.odds + made.earlier[:, :1],
            yaw=found.yaw + made.earlier[:, 1:],
            moves=found.moves,
            pose=np.hstack([np.degrees(found.pose[:, :2] + row.rolls * [0, 1]), points[:, 2:]]),
            upright=np.hstack([points[:, :2], outer]),
            heights=made.sizes[:, 1:],
        )

    sizes = op.exp(affine(lambda found: found.moves[:, 2:], found))
    products = op.mul(affine(predictions, before, found, sizes), affine(factors, before))
    made = Table(op.mul(products, affine(heights, before)), _PRODUCTS)
    pairs = affine(lambda each: each.extents.reshape(-1, 2, 2), made)
    return before.holding(
        affine(updated, before, found, made, op.reduce_l2(pairs, op.const([2]), keepdims=0))
    )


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
