"""Naming a visit from its best views together."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from edgeface.comparison import View
from edgeface.gallery import Gallery

POOLED = 6  # the best views that decide
VIEWS_FOR_NAME = 3  # before the time is up
APART = 0.15  # seconds: frames closer together are nearly one picture, and repeat its mistake
PATIENCE = 1.4  # seconds from the first usable face until someone without a name is a stranger
LONGEST_WAIT = 10.0  # for a usable face
RETRY_SECONDS = 4.0  # for which a stranger is looked at closely again with a new gallery
PROFILE_DEGREES = 45
BETTER = 1.3  # how much better a view must be to reopen a stranger's case
AMPLE_SIZE = 80  # pixels of face height from which more tell nothing more


@dataclass(slots=True)
class Naming:
    """`announced` turns true once, with or without a name. A better view may still bring one afterwards."""

    name: str | None = None
    match: float | None = None
    announced: bool = False
    pinned: bool = False  # a user has given the name, or taken it away, and no gallery changes that
    _pool: list[View] = field(default_factory=list)
    _added: float = -math.inf
    _usable_since: float = math.inf
    _reopens_at: float = 0.0  # the worth of a view
    _undecided: bool = False  # deciding again may give another answer
    _retry_until: float = -math.inf  # a new gallery may know a stranger

    def wants_views(self, now: float) -> bool:
        """Whether every look at the face should be used for its name."""
        return not (self.name or self.pinned) and (not self.announced or now < self._retry_until)

    def add(self, view: View, clock: float, gallery: Gallery) -> None:
        if self.name or self.pinned or view.face.box[3] < gallery.min_size:
            return
        if clock - self._added >= APART:
            self._pool = sorted([*self._pool, view], key=_worth, reverse=True)[:POOLED]
            self._added, self._undecided = clock, True
        # A friend who is far off or looking away goes unnamed too, so that is no sign of a stranger.
        if abs(view.face.yaw) <= PROFILE_DEGREES:
            self._usable_since = min(self._usable_since, clock)

    def decide(
        self,
        gallery: Gallery | None,
        now: float,
        began: float,
        taken: Collection[str | None],
        renamed: Mapping[str, str | None],
    ) -> bool:
        """True when there is first something to announce. `now` is infinite once no more views will come.

        `renamed` holds the gallery's names that have since been changed or forgotten.
        """
        if self.name or self.pinned:
            news, self.announced = not self.announced, True
            return news
        due = not self.announced and now >= min(self._usable_since + PATIENCE, began + LONGEST_WAIT)
        enough = len(self._pool) >= VIEWS_FOR_NAME and _worth(self._pool[0]) >= self._reopens_at
        if gallery and (due or (enough and self._undecided)):
            name, match = gallery.decide(self._pool)
            name, self._undecided = name and renamed.get(name, name), bool(name)
            if name and match and name not in taken:
                self.name, self.match = name, match.score
            elif self._pool and (due or self.announced):
                self._reopens_at = BETTER * _worth(self._pool[0])
        news = not self.announced and (due or self.name is not None)
        self.announced |= news
        return news

    def start_over(self, names: Collection[str | None], now: float) -> None:
        """With another gallery, which may have forgotten the person or have just met them."""
        self._pool, self._usable_since, self._reopens_at = [], math.inf, 0.0
        self._retry_until = now + RETRY_SECONDS
        if self.name not in names and not self.pinned:
            self.name = self.match = None

    def pin(self, name: str | None) -> None:
        self.name, self.match, self.pinned = name, None, True

    def rename(self, old: str, new: str | None) -> None:
        if self.name == old:
            self.name, self.match = new, self.match if new else None


def _worth(view: View) -> float:
    return view.quality * min(view.face.box[3], AMPLE_SIZE)
