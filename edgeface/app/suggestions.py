"""Which other visits and pictures to offer when someone names, corrects, forgets or marks a visit.

An offer costs the user a glance, so the bar for it is low. A sure one comes ticked, so that bar is high.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from edgeface.app.household import Household
from edgeface.common.arrays import Floats
from edgeface.storage import Mark, Picture, Store, Visit
from edgeface.tracking.decoys import same_thing

LATEST = 1000  # visits that are compared
MOST_UNSURE = 8  # offers that rest on a weak similarity alone
# Noise makes any two faces at night alike, well past the comparer's `same`. A sure pair is this share of the
# way from there to 1. `benchmarks/suggestions.py` counts the wrong ticks.
SURE_MARGIN = 0.35


class Suggestion(NamedTuple):
    visit: Visit
    sure: bool


class Suggestions:
    """Similarities are cosines of embeddings. Nothing is worked out until somebody asks."""

    def __init__(self, store: Store, household: Household) -> None:
        self._history, self._household = store.history, household
        comparer = household.faces.comparer
        self._same, self._plausible = comparer.same, (comparer.same + comparer.different) / 2
        self._sure = sure_threshold(comparer.same)

    def same_stranger(self, visit: Visit) -> list[Suggestion]:
        """Other strangers' visits with this face."""
        own = self._embedding(visit)
        others = [(other, vector) for other, vector in self._visits(None) if other.id != visit.id]
        return self._ranked(
            (other, _best(vector, own), _best(vector, own) >= self._sure) for other, vector in others
        )

    def as_stranger(self, name: str) -> list[Suggestion]:
        """Strangers' visits that look like this person."""
        pictures = self._household.picture_embeddings(name)
        # A photograph shares no noise with the camera, so a lower similarity to it is already sure.
        photographs = _stack(vector for picture, vector in pictures if not picture.visit)
        known = _stack(vector for _, vector in [*pictures, *self._visits(name)])
        return self._ranked(
            (
                visit,
                best := _best(vector, known),
                best >= self._sure or _best(vector, photographs) >= self._same,
            )
            for visit, vector in self._visits(None)
        )

    def same_mistake(self, visit: Visit) -> tuple[list[Suggestion], list[Picture]]:
        """If a visit's name is wrong, the visits and photographs under that name that may be wrong with it.

        The suspects are what has this face, and whatever was named in one tap with that. Any other visit is
        offered if it is more like the suspects than like the person's remaining pictures.
        """
        assert visit.name
        own, visits = self._embedding(visit), self._visits(visit.name)
        batches = {visit.batch, *(v.batch for v, vector in visits if _best(vector, own) >= self._same)} - {
            None
        }
        batched = {
            v.id: v
            for batch in batches
            if batch
            for v in self._history.in_batch(batch)
            if v.name == visit.name
        }
        photographs, suspects, remaining = [], [*own], list[Floats]()
        for picture, vector in self._household.picture_embeddings(visit.name):
            similarity = _best(vector, own)
            if picture.visit in (visit.id, *batched):
                suspects.append(vector)
                continue
            if similarity >= self._plausible and not (picture.visit and self._history.get(picture.visit)):
                photographs.append(picture)
            (suspects if similarity >= self._sure else remaining).append(vector)
        wrong, right = _stack(suspects), _stack(remaining)
        elsewhere = self._household.enrolled_elsewhere(visit.name)  # then what is right is not known here
        offers = {key: Suggestion(other, False) for key, other in batched.items()}
        for other, vector in visits:
            similarity, to_right = _best(vector, own), self._same if elsewhere else _best(vector, right)
            if other.id in batched or _best(vector, wrong) > to_right:
                in_this_tap = visit.batch is not None and other.batch == visit.batch
                bar = self._same if in_this_tap else self._sure
                offers[other.id] = Suggestion(other, similarity >= max(bar, to_right))
        offers.pop(visit.id, None)
        return list(offers.values()), photographs

    def repeat_strangers(self) -> list[list[Visit]]:
        """The largest group first. Each visit is like its group's first, so no chain joins two people."""
        visits = self._visits(None)
        vectors, free, groups = _stack(vector for _, vector in visits), np.ones(len(visits), bool), []
        for index, vector in enumerate(vectors):
            if free[index]:
                members = np.flatnonzero(free & (vectors @ vector >= self._same))
                free[members] = False
                groups.append([visits[member][0] for member in members])
        return sorted((group for group in groups if len(group) > 1), key=len, reverse=True)

    def _embedding(self, visit: Visit) -> Floats:
        """One row, or none for a visit without a usable face."""
        vector = self._history.embedding(visit.id, self._household.features)
        return _stack([] if vector is None else [vector])

    def _visits(self, name: str | None) -> list[tuple[Visit, Floats]]:
        self._household.embed_missing()
        return self._history.embeddings(name, self._household.features, LATEST)

    def _ranked(self, candidates: Iterable[tuple[Visit, float, bool]]) -> list[Suggestion]:
        """From each visit with its similarity, and whether that is sure."""
        ranked = sorted(candidates, key=lambda candidate: -candidate[1])
        likely = sum(similarity >= self._same for _, similarity, _ in ranked)
        return [
            Suggestion(visit, sure)
            for visit, similarity, sure in ranked[: likely + MOST_UNSURE]
            if similarity >= self._plausible
        ]


def sure_threshold(same: float) -> float:
    return same + SURE_MARGIN * (1 - same)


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


def _stack(vectors: Iterable[Floats]) -> Floats:
    return np.array(list(vectors), np.float32)


def _best(vector: Floats, others: Floats) -> float:
    """The highest similarity to any of `others` (n, dimensions); -1 if there are none."""
    return float((others @ vector).max()) if len(others) else -1.0
