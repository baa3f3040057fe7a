"""Choose the thresholds, on people whom nothing was fitted to."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.comparison import Thresholds, unit
from edgeface.recognition.calibration import TailRule, fit_persons
from edgeface.recognition.classifier import assemble, margins
from edgeface.recognition.learned.embedding import GOOD_QUALITY
from edgeface.recognition.methods import Method

HOUSEHOLD, ENROLLED, LEAST_PICTURES = 5, 5, 8
# The aim is under 0.3%, which must also hold for other people and worse pictures.
STRANGERS_NAMED = 0.0013
RELATIVES_NAMED = 0.02  # of those who are not enrolled; the aim is under 4%
# At one camera, the shares of pairs that `Comparer` may take for one person wrongly, and for two.
FALSELY_SAME, FALSELY_DIFFERENT = 0.0004, 0.05
# The share of a person's photographs that may be called unlike their others.
FALSELY_UNLIKE = 0.02


@dataclass(frozen=True)
class People:
    vectors: Floats
    quality: Floats
    persons: NDArray[np.str_]

    def __getitem__(self, kept: NDArray[np.bool_]) -> "People":
        return People(self.vectors[kept], self.quality[kept], self.persons[kept])

    def good_only(self) -> "People":
        return self[self.quality >= GOOD_QUALITY]

    def albums(self, least: int = LEAST_PICTURES) -> list[NDArray[np.intp]]:
        """The rows of each person who has enough pictures, by default to be enrolled and tested."""
        names, counts = np.unique(self.persons, return_counts=True)
        return [np.flatnonzero(self.persons == name) for name in names[counts >= least]]

    def margins(self, home: list[NDArray[np.intp]], background: Floats) -> Floats:
        """(faces, people) before any offset, once the first rows of each of `home` are enrolled."""
        rule = TailRule(background, 0.0)
        classifier = assemble(fit_persons([self.vectors[rows[:ENROLLED]] for rows in home], rule, Method()))
        return np.asarray(margins(self.vectors, classifier) - rule.rise(classifier))


def offset_for_strangers(people: People, background: Floats, households: int, rng: Generator) -> float:
    """The least offset of `TailRule` that keeps them unnamed."""
    albums, strangers = people.albums(), []
    for _ in range(households):
        home = [rng.permutation(albums[index]) for index in rng.permutation(len(albums))[:HOUSEHOLD]]
        strangers.append(
            np.delete(people.margins(home, background), np.concatenate(home), axis=0).max(axis=1)
        )
    return float(np.quantile(np.concatenate(strangers), 1 - STRANGERS_NAMED))


def offset_for_relatives(people: People, background: Floats) -> float:
    """The same where one, two or three of a family are enrolled. Persons are written as family/member."""
    families, relatives = np.char.partition(people.persons, "/")[:, 0], []
    for name in np.unique(families):
        family = people[families == name]
        albums = sorted(family.albums(1), key=len, reverse=True)
        for size in range(1, min(4, len(albums))):
            if len(albums[size - 1]) >= ENROLLED:
                others = np.concatenate([rows[:LEAST_PICTURES] for rows in albums[size:]])
                relatives.append(family.margins(albums[:size], background)[others].max(axis=1))
    return float(np.quantile(np.concatenate(relatives), 1 - RELATIVES_NAMED))


def choose_thresholds(one_camera: People, many_cameras: People) -> Thresholds:
    pairs = np.triu_indices(len(one_camera.persons), 1)
    similarity, cosine = ((rows @ rows.T)[pairs] for rows in (one_camera.vectors, unit(one_camera.vectors)))
    same = (one_camera.persons[:, None] == one_camera.persons)[pairs]
    albums = (many_cameras.vectors[rows] for rows in many_cameras.albums())
    own = np.concatenate([unit(rows[ENROLLED:]) @ unit(rows[:ENROLLED].sum(axis=0)) for rows in albums])
    return Thresholds(
        same=float(np.quantile(similarity[~same], 1 - FALSELY_SAME)),
        different=float(np.quantile(cosine[same], FALSELY_DIFFERENT)),
        unlike=float(np.quantile(own, FALSELY_UNLIKE)),
    )
