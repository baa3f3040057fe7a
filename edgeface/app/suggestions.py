"""Which other visits and pictures to offer when someone names, corrects, forgets or marks a visit.

An offer costs the user a glance, so the bar for it is low. A sure one comes ticked, so that bar is high.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from edgeface.app.household import Household
from edgeface.common.arrays import Floats
from edgeface.comparison import Comparer, unit
from edgeface.storage import Mark, Picture, Store, Visit
from edgeface.tracking.decoys import same_thing

LATEST = 1000  # visits that are compared
MOST_UNSURE = 24  # offers that rest on similarity alone and are not ticked
# A wrong tick costs more than a missing one, so the cosine of a sure pair is this share of the way from the
# comparer's `same` to 1. `benchmarks/suggestions.py` counts the wrong ticks.
SURE_MARGIN = 0.1


class Suggestion(NamedTuple):
    visit: Visit
    sure: bool


class Match(NamedTuple):
    """How a face compares with the most similar of some others. A poor face is never `same` or `sure`."""

    cosine: float = -1.0
    plausible: bool = False
    same: bool = False
    sure: bool = False


def match(comparer: Comparer, vectors: Sequence[Floats], others: Sequence[Floats]) -> list[Match]:
    """One for each of `vectors`."""
    if not (vectors and others):
        return [Match()] * len(vectors)
    rows, columns = np.array(vectors), np.array(others)
    cosines, same = unit(rows) @ unit(columns).T, rows @ columns.T >= comparer.same
    best = cosines.max(axis=1)
    plausible = best >= (comparer.same + comparer.different) / 2
    sure = same & (cosines >= comparer.same + SURE_MARGIN * (1 - comparer.same))
    return [
        Match(*row)
        for row in zip(*(a.tolist() for a in (best, plausible, same.any(1), sure.any(1))), strict=True)
    ]


class Suggestions:
    """Nothing is worked out until somebody asks."""

    def __init__(self, store: Store, household: Household) -> None:
        self._history, self._household = store.history, household
        self._match = partial(match, household.faces.comparer)

    def same_stranger(self, visit: Visit) -> list[Suggestion]:
        """Other strangers' visits with this face."""
        visits, vectors = self._visits(None, besides=visit)
        return _ranked(visits, self._match(vectors, self._embedding(visit)))

    def as_stranger(self, name: str) -> list[Suggestion]:
        """Strangers' visits that look like this person."""
        (visits, vectors), pictures = self._visits(None), self._household.picture_embeddings(name)
        to_all = self._match(vectors, [*(vector for _, vector in pictures), *self._visits(name)[1]])
        # A photograph shares no noise with the camera, so a lower similarity to it is already sure.
        to_photos = self._match(vectors, [vector for picture, vector in pictures if not picture.visit])
        pairs = zip(to_all, to_photos, strict=True)
        return _ranked(visits, [found._replace(sure=found.sure or photo.same) for found, photo in pairs])

    def same_mistake(self, visit: Visit) -> tuple[list[Suggestion], list[Picture]]:
        """If a visit's name is wrong, the visits and photographs under that name that may be wrong with it.

        The suspect pictures are those of this face, and those that were named in one tap with it. A visit is
        offered if it was in such a tap, or is more like the suspects than like the other pictures.
        """
        assert visit.name
        own, (visits, vectors) = self._embedding(visit), self._visits(visit.name, besides=visit)
        to_own = self._match(vectors, own)
        batches = {
            visit.batch,
            *(other.batch for other, found in zip(visits, to_own, strict=True) if found.same),
        }
        batched = [other for batch in filter(None, batches) for other in self._history.in_batch(batch)]
        offers = {other.id: Suggestion(other, False) for other in batched if other.name == visit.name}

        photographs, suspects, trusted = [], [*own], list[Floats]()
        for picture, vector in self._household.picture_embeddings(visit.name):
            (found,) = self._match([vector], own)
            (suspects if found.sure or picture.visit in (visit.id, *offers) else trusted).append(vector)
            if found.plausible and not (picture.visit and self._history.get(picture.visit)):
                photographs.append(picture)

        matches = []
        to_suspects, to_trusted = self._match(vectors, suspects), self._match(vectors, trusted)
        for other, found, wrong, right in zip(visits, to_own, to_suspects, to_trusted, strict=True):
            vouched = found.same and visit.batch is not None and other.batch == visit.batch
            sure = (found.sure or vouched) and found.cosine > right.cosine
            matches.append(
                found._replace(plausible=found.plausible or wrong.cosine > right.cosine, sure=sure)
            )
        offers |= {offer.visit.id: offer for offer in _ranked(visits, matches)}
        offers.pop(visit.id, None)
        return list(offers.values()), photographs

    def repeat_strangers(self) -> list[list[Visit]]:
        """The largest group first. Each visit is like its group's first, so no chain joins two people."""
        visits, found = self._visits(None)
        vectors, free, groups = np.array(found, ndmin=2), np.ones(len(visits), bool), []
        alike = vectors @ vectors.T >= self._household.faces.comparer.same
        for index in np.flatnonzero(alike.sum(axis=1) > 1):
            if free[index]:
                members = np.flatnonzero(free & alike[index])
                free[members] = False
                groups.append([visits[member] for member in members])
        return sorted((group for group in groups if len(group) > 1), key=len, reverse=True)

    def _embedding(self, visit: Visit) -> list[Floats]:
        """Empty for a visit without a usable face."""
        vector = self._history.embedding(visit.id, self._household.features)
        return [] if vector is None else [vector]

    def _visits(self, name: str | None, besides: Visit | None = None) -> tuple[list[Visit], list[Floats]]:
        """The latest under this name, and their embeddings."""
        self._household.embed_missing()
        found = self._history.embeddings(name, self._household.features, LATEST)
        found = [(visit, vector) for visit, vector in found if besides is None or visit.id != besides.id]
        return [visit for visit, _ in found], [vector for _, vector in found]


def _ranked(visits: Sequence[Visit], matches: Sequence[Match]) -> list[Suggestion]:
    """Every sure one, and then the most similar of those that are plausible."""
    ranked = sorted(zip(visits, matches, strict=True), key=lambda pair: -pair[1].cosine)
    unsure = [Suggestion(visit, False) for visit, found in ranked if found.plausible and not found.sure]
    return [Suggestion(visit, True) for visit, found in ranked if found.sure] + unsure[:MOST_UNSURE]


def visits_of_thing(store: Store, visit: Visit) -> list[Suggestion]:
    """A poster's other visits. One under another name may be of a person who stood in front of it."""
    decoy = store.history.decoy(visit.id) or b""
    return [
        Suggestion(other, other.name in (None, visit.name))
        for other, other_decoy in store.history.decoys(visit.camera, LATEST)
        if other.id != visit.id and same_thing(decoy, other_decoy)
    ]


def marks_of_thing(store: Store, mark: Mark) -> list[Mark]:
    """This mark and every other that silences the same thing."""
    return [
        other for other in store.marks(mark.camera) if other == mark or same_thing(mark.decoy, other.decoy)
    ]
