"""Things that the user has marked as not a face: a place, and what it looked like."""

import struct

import numpy as np

from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking.appearance import CELLS, resemblance, thumbnail
from edgeface.tracking.geometry import Rect

# Users store these bytes: a version, the box as shares of the frame, and the thumbnail's 12 x 12 levels.
_LAYOUT, _VERSION = struct.Struct("<B4f144s"), 1
SAME = 0.75  # the resemblance of a thing to itself in noise; someone who stands in front of it has less


def describe(frame: Frame, face: Face) -> bytes:
    height, width = frame.grey.shape
    head = thumbnail(frame, Rect.of(face.box), margin=0).clip(0)
    levels = np.rint(head * (255 / max(float(head.max()), 1))).astype(np.uint8)
    return _LAYOUT.pack(_VERSION, *np.divide(face.box, (width, height, width, height)), levels.tobytes())


def shows(decoy: bytes, frame: Frame, face: Face) -> bool:
    """Whether the face is that thing."""
    if len(decoy) != _LAYOUT.size or decoy[0] != _VERSION:
        return False
    _, x, y, across, down, levels = _LAYOUT.unpack(decoy)
    height, width = frame.grey.shape
    place, rect = Rect.of((x * width, y * height, across * width, down * height)), Rect.of(face.box)
    if (place & rect).area < 0.35 * (place | rect).area:
        return False
    head = np.frombuffer(levels, np.uint8).reshape(CELLS, CELLS).astype(np.float32)
    return resemblance(head, thumbnail(frame, place))[0] >= SAME
