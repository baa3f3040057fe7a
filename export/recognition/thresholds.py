"""Choose the thresholds, on people whom nothing was fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.comparison import Thresholds, unit
from edgeface.recognition.calibration import TailRule, fit_classifier, fit_persons
from edgeface.recognition.classifier import assemble, margins
from edgeface.recognition.methods import Method

HOUSEHOLD, ENROLLED, LEAST_PICTURES = 5, 5, 8
# The promise is under 1%, which must also hold for other people and worse pictures.
STRANGERS_NAMED = 0.006
# At one camera, the shares of pairs that `Comparer` may take for one person wrongly, and for two.
FALSELY_SAME, FALSELY_DIFFERENT = 0.001, 0.05
# The share of a person's photographs that may be called unlike their others.
FALSELY_UNLIKE = 0.02


@dataclass(frozen=True)
class People:
    vectors: Floats
    persons: NDArray[np.str_]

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


def strangers_named(cameras: Sequence[People], rule: TailRule, size: int, rng: Generator) -> float:
    """At one camera, where each `size` people are enrolled from half of their pictures."""
    named = []
    for people in cameras:
        for home in rng.permutation(np.unique(people.persons))[: 2 * HOUSEHOLD].reshape(-1, size):
            albums = [np.array_split(people.vectors[people.persons == person], 2)[0] for person in home]
            classifier = fit_classifier(albums, albums, rule, Method())
            named.append(margins(people.vectors[~np.isin(people.persons, home)], classifier).max(axis=1) >= 0)
    return float(np.concatenate(named).mean())


def choose_likeness(one_camera: People, many_cameras: People) -> Thresholds:
    pairs = np.triu_indices(len(one_camera.persons), 1)
    likeness = (one_camera.vectors @ one_camera.vectors.T)[pairs]
    same = (one_camera.persons[:, None] == one_camera.persons)[pairs]
    albums = (many_cameras.vectors[rows] for rows in many_cameras.albums())
    own = np.concatenate([rows[ENROLLED:] @ unit(rows[:ENROLLED].sum(axis=0)) for rows in albums])
    return Thresholds(
        same=float(np.quantile(likeness[~same], 1 - FALSELY_SAME)),
        different=float(np.quantile(likeness[same], FALSELY_DIFFERENT)),
        unlike=float(np.quantile(own, FALSELY_UNLIKE)),
    )
