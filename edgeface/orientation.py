"""Noticing a photograph that is stored rotated, with no EXIF to say so."""

import math
from collections.abc import Iterable

from PIL import Image

from edgeface.detector import Detector
from edgeface.face import Face

# The keys are degrees anticlockwise, as Pillow's `rotate` takes them.
REMEDIES = {90: "a quarter turn anticlockwise", 180: "a half turn", 270: "a quarter turn clockwise"}

LONGEST_SIDE, MIN_SIZE = 800, 24  # of the copy that is searched, and of a face in it
# In log odds above the threshold: a real face, and one that scores higher than rotated faces do.
SURE, UPRIGHT = 2.0, 3.2
LEAD = 1.3  # times the upright picture's evidence
MOST_ROLL = 40  # degrees
WIDEST = 0.87  # an upright face's width over its height; the box of one on its side is wider


def is_upright(face: Face) -> bool:
    """By its roll, or by the shape of its box if the model gives none. One upside down may pass too."""
    return face.box[2] <= WIDEST * face.box[3] if face.roll is None else abs(face.roll) <= MOST_ROLL


def rotation_to_upright(detector: Detector, picture: Image.Image, found: Iterable[Face] = ()) -> int:
    """The degrees, 0 or a key of `REMEDIES`, for which `picture.rotate(degrees, expand=True)` is upright.

    The picture is from `load_picture`. With a surely upright face among those `found` in it, the answer is 0
    at no cost; otherwise a small copy is searched four times, whatever limits the detector was given.
    """
    threshold = float(detector.metadata["edgeface.threshold"])

    def above_threshold(faces: Iterable[Face]) -> list[float]:
        upright = (face for face in faces if is_upright(face))
        return [_log_odds(face.score) - _log_odds(threshold) for face in upright]

    if max(above_threshold(found), default=0) >= UPRIGHT:
        return 0
    small, margins = picture.reduce(math.ceil(max(picture.size) / LONGEST_SIDE)), {}
    for degrees in (0, *REMEDIES):
        rotated = small.rotate(degrees, expand=True)
        faces = detector.detect(rotated, min_size=MIN_SIZE, max_size=2 * LONGEST_SIDE, threshold=threshold)
        margins[degrees] = above_threshold(faces)
    evidence = {degrees: sum(map(math.exp, each)) for degrees, each in margins.items()}
    best = max(evidence, key=evidence.__getitem__)
    clear = max(margins[best], default=0) >= SURE and evidence[best] >= LEAD * evidence[0]
    return best if clear else 0


def _log_odds(score: float) -> float:
    return math.log((score + 1e-7) / (1 - score + 1e-7))
