"""A frame and who is in it, for the outputs that take pictures."""

from dataclasses import dataclass

from edgeface.face import Face
from edgeface.images.frame import Frame


@dataclass(frozen=True, slots=True)
class Visitor:
    id: str
    number: int
    face: Face
    name: str | None
    seen: float  # the clock of the frame that `face` is from
    missing: bool


@dataclass(frozen=True, slots=True)
class Scene:
    """A frame and what the tracker made of it, for the outputs that take pictures."""

    frame: Frame
    visits: tuple[Visitor, ...]
    moving: bool
    fresh: bool = False  # whether every face in sight was followed to this very frame
    movement: str | None = None  # the id of the visit without a face that is in progress
