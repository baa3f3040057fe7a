"""Things that the user has marked as not a face: a place, and what it looked like."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking.appearance import CELLS, HEAD, Thumbnail, resemblance, thumbnail
from edgeface.tracking.geometry import Rect

# Users store these bytes: a version, the box as shares of the frame, and the thumbnail's 12 x 12 levels.
_LAYOUT, _VERSION = struct.Struct("<B4f144s"), 1
SAME = 0.75  # the resemblance of a thing to itself in noise; someone who stands in front of it has less
SAME_UNALIGNED = 0.7  # of two stored thumbnails, which were cut by slightly different boxes


def describe(frame: Frame, face: Face) -> bytes:
    height, width = frame.grey.shape
    head = thumbnail(frame, Rect.of(face.box), margin=0).clip(0)
    levels = np.rint(head * (255 / max(float(head.max()), 1))).astype(np.uint8)
    return _LAYOUT.pack(_VERSION, *np.divide(face.box, (width, height, width, height)), levels.tobytes())


def shows(decoy: bytes, frame: Frame, face: Face) -> bool:
    """Whether the face is that thing, in its place or a little way off."""
    if (marked := _unpack(decoy)) is None:
        return False
    height, width = frame.grey.shape
    place, rect = Rect.of(tuple(marked.box * (width, height, width, height))), Rect.of(face.box)
    if not _overlap(place, rect):
        return False
    # `resemblance` tries shifts of a whole cell, so half a cell each way fills the gaps between them.
    step, (x, y) = place.height * HEAD / CELLS / 2, np.subtract(rect.centre, place.centre)
    shifts = [(0, 0), (x, y), (x + step, y), (x, y + step), (x + step, y + step)]
    return any(resemblance(marked.head, thumbnail(frame, place.moved(*by)))[0] >= SAME for by in shifts)


def same_thing(one: bytes, other: bytes) -> bool:
    """Whether two decoys of one camera describe the same thing in the same place."""
    first, second = _unpack(one), _unpack(other)
    if first is None or second is None or not _overlap(Rect.of(tuple(first.box)), Rect.of(tuple(second.box))):
        return False
    return resemblance(first.head, np.pad(second.head, 1, "edge"))[0] >= SAME_UNALIGNED


class _Decoy(NamedTuple):
    box: NDArray[np.float64]  # as shares of the frame
    head: Thumbnail


def _unpack(decoy: bytes) -> _Decoy | None:
    if len(decoy) != _LAYOUT.size or decoy[0] != _VERSION:
        return None
    _, *box, levels = _LAYOUT.unpack(decoy)
    return _Decoy(np.array(box), np.frombuffer(levels, np.uint8).reshape(CELLS, CELLS).astype(np.float32))


def _overlap(one: Rect, other: Rect) -> bool:
    return (one & other).area >= 0.35 * (one | other).area
