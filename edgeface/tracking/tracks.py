"""One person, or one thing that may be a face, over time."""

import math
import os
from dataclasses import dataclass, field

from edgeface.face import Face
from edgeface.tracking.appearance import Thumbnail
from edgeface.tracking.geometry import Rect
from edgeface.tracking.identity import Looks
from edgeface.tracking.naming import Naming
from edgeface.tracking.portrait import Portrait

COAST_SECONDS = 1.0  # how long a lost face is assumed to keep its speed


def new_id() -> str:
    return os.urandom(8).hex()


@dataclass(eq=False, slots=True)
class Track:
    """A candidate while `number` is 0, and a visit from then on."""

    face: Face
    began: float
    seen: float  # when the detector last saw it
    best: Portrait
    last_clear: tuple[Thumbnail, Rect]  # the head and its place at the last sighting that was not faint
    evidence: float
    number: int = 0
    id: str = field(default_factory=new_id)
    looks: int = 1
    misses: int = 0  # looks in a row in which the detector saw nothing
    missing_since: float | None = None
    velocity: tuple[float, float] = (0.0, 0.0)  # pixels a second
    facing_since: float | None = None
    has_faced: bool = False
    known: Looks = field(default_factory=Looks)
    checked: float = -math.inf  # when its face was last compared
    checked_head: Thumbnail | None = None  # as it was then; None asks for a check at once
    best_tried: float = 0.0  # the highest quality of a portrait that was checked
    in_doubt: bool = False  # someone else may have taken its place since a check last passed
    disputed: bool = False  # it has refused the face in its place
    naming: Naming = field(default_factory=Naming)

    @property
    def rect(self) -> Rect:
        return Rect.of(self.face.box)

    @property
    def size(self) -> float:
        return self.face.box[3]

    @property
    def head(self) -> Rect:
        return self.rect.grown(0.5 * self.size)

    @property
    def body(self) -> Rect:
        """Roughly, with the arms."""
        x, y, width, size = self.face.box
        return Rect.of((x + width / 2 - 1.75 * size, y + size, 3.5 * size, 8 * size))

    def expected(self, now: float) -> Rect:
        seconds = min(now - self.seen, COAST_SECONDS)
        return self.rect.moved(self.velocity[0] * seconds, self.velocity[1] * seconds)

    def distance(self, face: Face, now: float) -> float:
        """From where it was or from where it is heading, in face heights."""
        centre = Rect.of(face.box).centre
        pixels = min(math.dist(centre, self.rect.centre), math.dist(centre, self.expected(now).centre))
        return pixels / max(self.size, face.box[3])

    def growth(self, face: Face) -> float:
        return max(self.size / face.box[3], face.box[3] / self.size)
