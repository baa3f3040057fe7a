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
# At one camera, the shares of pairs that `Comparer` may take for one person wrongly, and for two.
FALSELY_SAME, FALSELY_DIFFERENT = 0.001, 0.05
# The share of a person's photographs that may be called unlike their others.
FALSELY_UNLIKE = 0.02


@dataclass(frozen=True)
class People:
    vectors: Floats
    quality: Floats
    persons: NDArray[np.str_]

    def good_only(self) -> "People":
        kept = self.quality >= GOOD_QUALITY
        return People(self.vectors[kept], self.quality[kept], self.persons[kept])

    def albums(self) -> list[NDArray[np.intp]]:
        """The rows of each person who has enough pictures to be enrolled and tested."""
        names, counts = np.unique(self.persons, return_counts=True)
        return [np.flatnonzero(self.persons == name) for name in names[counts >= LEAST_PICTURES]]


def choose_offset(people: People, background: Floats, households: int, rng: Generator) -> tuple[float, float]:
    """The offset of `TailRule`, and the share of enrolled people's other pictures that it names rightly."""
    rule, albums, right, strangers = TailRule(background, 0.0), people.albums(), [], []
    for _ in range(households):
        home = [rng.permutation(albums[index]) for index in rng.permutation(len(albums))[:HOUSEHOLD]]
        classifier = assemble(fit_persons([people.vectors[rows[:ENROLLED]] for rows in home], rule, Method()))
        above = margins(people.vectors, classifier) - rule.rise(classifier)
        strangers.append(np.delete(above, np.concatenate(home), axis=0).max(axis=1))
        for index, rows in enumerate(home):
            tested = above[rows[ENROLLED:]]
            right.append(np.where(tested.argmax(axis=1) == index, tested[:, index], -np.inf))
    offset = float(np.quantile(np.concatenate(strangers), 1 - STRANGERS_NAMED))
    return offset, float(np.mean(np.concatenate(right) >= offset))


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
