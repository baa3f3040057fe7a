"""Telling a visitor's image in a mirror or a glass door from a second person."""

from edgeface.face import Face
from edgeface.images.frame import Frame
from edgeface.tracking.alignment import Template, Window, sample

# Each of these is a share of one face's contrast that the other leaves unexplained.
SAME_PICTURE = 0.1
SAME_POSE = 0.35


def mirrors(frame: Frame, one: Face, other: Face, same_person: bool, same_name: bool) -> bool:
    """Whether two faces in a frame are a person and their reflection.

    Hiding a real caller is worse than announcing a reflection, so the less the pixels show, the more
    recognition must: a mirror at an angle shows another side of the head, and only a name settles that.
    """
    patch, window = sample(frame, Window.on(one)), Window.on(other)
    flipped = Template(patch[:, ::-1]).align(frame, window).change
    straight = Template(patch).align(frame, window).change
    if straight < min(flipped, SAME_PICTURE):
        return False  # two prints of one photograph
    return flipped < SAME_PICTURE or (same_person and (same_name or flipped < min(straight, SAME_POSE)))


def strength(frame: Frame, face: Face) -> float:
    """A reflection is fainter than the person, and further away."""
    return Template(sample(frame, Window.on(face))).contrast * face.box[3]
