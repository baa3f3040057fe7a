"""One person, or one thing that may be a face, over time.

    CANDIDATE -> VISIBLE <-> HELD <-> LOST       and from LOST straight back to VISIBLE
        |
        +-> REFLECTION                           which is dropped, or replaced by a new candidate

A visit begins on the way to VISIBLE. Only `association` moves a track from one state to another.
"""

import math
import os
from dataclasses import dataclass, field
from enum import Enum, auto

from edgeface.face import Face
from edgeface.tracking.appearance import Thumbnail
from edgeface.tracking.attention import Attention
from edgeface.tracking.geometry import Rect, transformed
from edgeface.tracking.identity import Identity
from edgeface.tracking.naming import Naming
from edgeface.tracking.portrait import Portrait
from edgeface.tracking.smoothing import Smoother

COAST_SECONDS = 1.0  # how long a lost face is assumed to keep its speed


def new_id() -> str:
    return os.urandom(8).hex()


class State(Enum):
    CANDIDATE = auto()  # not yet seen often enough to count as a face
    REFLECTION = auto()  # a visitor's image in a mirror or in glass
    VISIBLE = auto()  # the detector found it when it last looked
    HELD = auto()  # the detector did not, but the head still looks the same
    LOST = auto()  # out of sight; the visit ends unless it comes back


@dataclass(slots=True)
class Position:
    """Where the detector last saw a face, and where that face is heading."""

    face: Face
    seen: float  # the clock of that frame
    head: Thumbnail  # at the last detection that was not faint
    head_rect: Rect  # where that was taken
    velocity: tuple[float, float] = (0.0, 0.0)  # pixels a second

    @property
    def rect(self) -> Rect:
        return Rect.of(self.face.box)

    @property
    def size(self) -> float:
        return self.face.box[3]

    @property
    def surroundings(self) -> Rect:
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

    def size_ratio(self, face: Face) -> float:
        return max(self.size / face.box[3], face.box[3] / self.size)

    def move_to(self, face: Face, now: float) -> None:
        if seconds := now - self.seen:
            (x, y), (old_x, old_y), (vx, vy) = Rect.of(face.box).centre, self.rect.centre, self.velocity
            weight = 1 / (seconds + 0.1)  # boxes jitter, so a step over a short time counts for less
            self.velocity = (0.1 * vx + x - old_x) * weight, (0.1 * vy + y - old_y) * weight
        self.face, self.seen = face, now

    def rescale(self, across: float, down: float) -> None:
        self.face = transformed(self.face, 0, 0, across, down)
        self.velocity = self.velocity[0] * across, self.velocity[1] * down
        self.head_rect = self.head_rect.scaled(across, down)


@dataclass(eq=False, slots=True)
class Visit:
    """What the tracker reports of a track, from its `enter` on."""

    number: int
    id: str
    began: float
    attention: Attention
    smoother: Smoother | None = None  # while the face is followed on every frame


@dataclass(eq=False, slots=True)
class Track:
    """What the detector's looks have shown of a face."""

    position: Position
    began: float
    best: Portrait
    evidence: float  # that a candidate is a face
    state: State = State.CANDIDATE
    looks: int = 1
    misses: int = 0  # looks in a row in which the detector saw nothing
    doubts: int = 0  # checks in a row in which a reflection did not look like one
    reflects: "Track | None" = None  # the visit whose reflection it is taken for
    lost_at: float = math.inf
    aligned_to: Face | None = (
        None  # in this frame, if it has been followed through every one since it was seen
    )
    identity: Identity = field(default_factory=Identity)
    naming: Naming = field(default_factory=Naming)

    @property
    def is_visit(self) -> bool:
        return self.state is not State.CANDIDATE and self.state is not State.REFLECTION

    def show(self) -> None:
        self.state, self.misses, self.lost_at = State.VISIBLE, 0, math.inf

    def hold(self) -> None:
        self.state, self.lost_at, self.position.velocity = State.HELD, math.inf, (0.0, 0.0)

    def lose(self, when: float) -> None:
        self.state, self.lost_at = State.LOST, min(self.lost_at, when)
