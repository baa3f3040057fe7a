"""The SVMs of a gallery. `graph` has the same steps as ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats


@dataclass(frozen=True)
class Machines:
    """m SVMs of the form `x . w + sum of c (x . z)^2`. Linear ones have no z.

    A kernel expansion of degree 2 is a quadratic form, and the z are its leading eigenvectors: the exact
    reduced set of Burges (1996). They are synthetic, so no support vector is stored.
    """

    weights: Floats  # (m, dimensions)
    vectors: Floats  # (m, reduced, dimensions)
    coefficients: Floats  # (m, reduced)

    @classmethod
    def linear(cls, weights: Floats) -> "Machines":
        nothing = np.zeros((len(weights), 0, weights.shape[1]), np.float32)
        return cls(weights, nothing, nothing[:, :, 0])


@dataclass(frozen=True)
class Person:
    """One person's share of a classifier."""

    machines: Machines
    thresholds: Floats


@dataclass(frozen=True)
class Classifier:
    """One-against-all SVMs: one for each person, or one for each of a person's views."""

    machines: Machines
    thresholds: Floats  # (m,)
    views: NDArray[np.int64]  # (people, most views) each person's machines, the last one repeated
    pairs: Floats | None = None  # (dimensions + 1, pairs) in `combinations` order; positive for the first
    rise: float = 0.0  # added to every threshold, for the gallery's size and its look-alikes


def assemble(people: Sequence[Person]) -> Classifier:
    ends = np.cumsum([len(person.thresholds) for person in people])
    counts = np.diff(ends, prepend=0)
    views = np.minimum((ends - counts)[:, None] + np.arange(counts.max()), ends[:, None] - 1)
    thresholds = np.concatenate([person.thresholds for person in people])
    return Classifier(join([person.machines for person in people]), thresholds, views.astype(np.int64))


def join(machines: Sequence[Machines]) -> Machines:
    return Machines(*map(np.concatenate, zip(*(vars(machine).values() for machine in machines), strict=True)))


def outputs(vectors: Floats, machines: Machines) -> Floats:
    squares = np.tensordot(vectors, machines.vectors, axes=(1, 2)) ** 2
    return np.asarray(vectors @ machines.weights.T + (squares * machines.coefficients).sum(axis=2))


def margins(vectors: Floats, classifier: Classifier) -> Floats:
    """How far (n, people) each person's best view is above its threshold."""
    above = outputs(vectors, classifier.machines) - classifier.thresholds - classifier.rise
    return np.asarray(above[:, classifier.views].max(axis=2))


def winners(vectors: Floats, pairs: Floats, people: int) -> NDArray[np.int64]:
    """The pairwise tree: neighbours meet, and each winner moves up a level until one is left. (n, 1)"""
    decisions = vectors @ pairs[:-1] + pairs[-1]
    left = np.tile(np.arange(people), (len(vectors), 1))
    while (count := left.shape[1]) > 1:
        first, second = left[:, : count - 1 : 2], left[:, 1::2]
        won = np.take_along_axis(decisions, pair_numbers(people)[first * people + second], axis=1) > 0
        left = np.hstack([np.where(won, first, second), left[:, count - count % 2 :]])
    return left


def pair_numbers(people: int) -> NDArray[np.int64]:
    numbers = np.zeros(people * people, np.int64)
    for number, (first, second) in enumerate(combinations(range(people), 2)):
        numbers[first * people + second] = number
    return numbers
