"""Re-identification: whether a face is still the same person's, with or without a gallery."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from edgeface.comparison import Comparer, View, pooled, unit
from edgeface.face import FRONT_DEGREES, Face
from edgeface.gallery import Gallery
from edgeface.images.frame import Frame
from edgeface.images.pixels import brighten
from edgeface.tracking.appearance import Thumbnail
from edgeface.tracking.geometry import Rect, transformed

VIEWS_KEPT = 8
MOST_ROLL = 18.0  # degrees; on a head that is tilted further, the landmarks and the embedding often fail
LEAST_LIGHT = 8.0  # mean level; a darker head is mostly noise
UNBROKEN, MOST_DOUBT = 0.5, 1.5
# Over each of these ranges, the doubt whether two views compare goes from 0 to 1.
YAW_GAPS = (15.0, 40.0)  # degrees of yaw between them
QUALITY_LOSSES = (0.25, 0.55)  # of the worse against the better
DARKNESS = (-40.0, -LEAST_LIGHT)  # minus the mean level of the darker head


@dataclass(frozen=True, slots=True, eq=False)
class Observation(View):
    light: float = 255.0  # the head's mean level

    @property
    def roll(self) -> float:
        """The detector's, or by the line from between the eyes to the mouth, which a profile has too."""
        if self.face.roll is not None:
            return self.face.roll
        assert self.face.landmarks is not None
        (a, b), (c, d), _, (e, f), (g, h) = self.face.landmarks
        return math.degrees(math.atan2(a + c - e - g, f + h - b - d))

    @property
    def upright(self) -> bool:
        return abs(self.roll) <= MOST_ROLL

    @property
    def conclusive(self) -> bool:
        """Whether its being unlike somebody says anything."""
        return self.light >= LEAST_LIGHT and self.upright


@dataclass(slots=True)
class EmbeddingBank:
    """A few views of one person, as unlike each other as possible, the latest last."""

    views: list[Observation] = field(default_factory=list)

    def add(self, view: Observation) -> None:
        if not (self.views or view.face.name or view.conclusive):
            return  # all later views would be held against it
        self.views.append(view)
        if len(self.views) > VIEWS_KEPT:
            vectors = unit(np.array([view.vector for view in self.views]))
            older_of_the_closest_pair = np.triu(vectors @ vectors.T + 2, 1).max(axis=1).argmax()
            del self.views[older_of_the_closest_pair]


@dataclass(slots=True)
class Identity:
    """What a track's face is known to look like, and when that was last checked."""

    bank: EmbeddingBank = field(default_factory=EmbeddingBank)
    checked: float = -math.inf
    checked_head: Thumbnail | None = None  # as it was then; None asks for a check at once
    best_tried: float = 0.0  # the highest quality of a portrait that was checked
    in_doubt: bool = False  # someone else may have taken its place since a check last passed
    disputed: bool = False  # it has refused the face in its place


class Reidentifier:
    """Takes views of faces, each once, and knows how alike two must be."""

    def __init__(self, comparer: Comparer) -> None:
        self.gallery: Gallery | None = None
        self._comparer = comparer
        self._taken: dict[Face, Observation] = {}

    @property
    def min_size(self) -> float:
        return min(self._comparer.min_size, self.gallery.min_size if self.gallery else math.inf)

    def next_frame(self) -> None:
        self._taken.clear()

    def view(self, frame: Frame, face: Face) -> Observation | None:
        """None for a face too small to tell anything."""
        if face.box[3] < self.min_size:
            return None
        if face not in self._taken:
            height, width = frame.grey.shape
            rect = Rect.of(face.box)
            left, top, right, bottom = (rect.grown(0.7 * rect.height) & Rect(0, 0, width, height)).pixels()
            head = frame.cut_grey(left, top, right, bottom)
            inside = transformed(face, -left, -top)
            (view,) = self._comparer.views(brighten(head), [inside], self.gallery)
            parts = {part.name: getattr(view, part.name) for part in fields(view)}
            self._taken[face] = Observation(**parts, light=float(head[::4, ::4].mean()))
        return self._taken[face]

    def margin(self, known: EmbeddingBank, view: Observation, unbroken: bool = False) -> float | None:
        """By how much a view passes for the known person. Below 0 it is someone else; None is no answer.

        Seconds apart and in one pose, a person is far more alike than in two photographs. The less any
        earlier view compares, the more benefit of the doubt: at 1, `different` suffices in place of `same`.
        A head that has been followed `unbroken` since its last check gets some more.
        """
        least, same, different = self._comparer.min_size, self._comparer.same, self._comparer.different
        others = [other for other in known.views if other.face.box[3] >= least]
        if view.face.box[3] < least or not others:
            return None
        likeness = _likeness(others, view)
        doubt = min(_doubt(view, other) for other in others)
        margin = likeness - same + (same - different) * min(doubt + UNBROKEN * unbroken, MOST_DOUBT)
        if margin < 0:
            return margin if view.conclusive else None
        # A view that passes on doubt alone would vouch for the next. Better to wait for one that compares.
        well_known = any(abs(other.face.yaw) <= FRONT_DEGREES for other in others)
        return None if likeness < same and doubt > 0.5 and well_known and not unbroken else margin

    def resembles(self, known: EmbeddingBank, view: Observation) -> bool:
        """Whether a view could be of the known person at all."""
        return not known.views or _likeness(known.views, view) >= self._comparer.different

    def matches(self, known: Sequence[Observation], view: Observation) -> bool:
        """Whether a view is surely of the person in any of the known ones."""
        return any(float(other.vector @ view.vector) >= self._comparer.same for other in known)

    def sure(self, known: EmbeddingBank, other: EmbeddingBank) -> bool:
        """Whether the faces alone, wherever they are, show them to be one person."""
        return float(pooled(known.views) @ pooled(other.views)) >= self._comparer.same


def _likeness(known: Sequence[Observation], view: Observation) -> float:
    """To the nearest, by direction alone: a face that has only become poorer is not someone else's."""
    return float((unit(np.array([other.vector for other in known])) @ view.direction).max())


def _doubt(a: Observation, b: Observation) -> float:
    loss = 1 - min(a.quality, b.quality) / max(a.quality, b.quality, 1e-6)
    causes = (
        (abs(a.face.yaw - b.face.yaw), YAW_GAPS),
        (loss, QUALITY_LOSSES),
        (-min(a.light, b.light), DARKNESS),
    )
    return sum(max(0.0, (value - low) / (high - low)) for value, (low, high) in causes)
