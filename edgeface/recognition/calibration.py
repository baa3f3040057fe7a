"""Fit a gallery's classifier and set its thresholds against people who are not in it.

Background people alone are too easy: they were photographed elsewhere, while a stranger at the door shares
camera, light and pose with the enrolled pictures and scores far higher. So there are three guards.

1. Each SVM's threshold follows from its outputs on background people, and from what the enrolled pictures say
   of the conditions that they share and of their quality.
   Very few people say little of those conditions, and get higher thresholds.
2. All thresholds rise with the number of people, each of whom is another chance for a stranger.
3. They rise further until few enrolled people are named when they are left out and so become strangers.

The first two are a rule's: one for the default method, and one for the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.comparison import unit
from edgeface.recognition.classifier import Classifier, Machines, Person, assemble, join, margins, outputs
from edgeface.recognition.methods import Method
from edgeface.recognition.svms import PENALTY, fit_machine, fit_pairs, split_views

FOLDS = 5


@dataclass(frozen=True)
class TailRule:
    """For linear SVMs on the learned features."""

    negatives: Floats
    offset: float  # fitted with the features, on held-out people

    PENALTY: ClassVar = 0.03  # a wide margin, as a few pictures say little of how a person varies
    # A threshold is the offset plus these multiples of four things. The first is the SVM's mean output on the
    # NEAREST background faces.
    TAIL: ClassVar = 1.0
    NEAREST: ClassVar = 20
    # The mean cosine among the person's pictures, which is high when they share their conditions. It counts
    # up to UNIFORM, and is taken to be USUAL for a single picture.
    OWN: ClassVar = 0.14
    UNIFORM: ClassVar = 0.6
    USUAL: ClassVar = 0.45
    # Their mean cosine with the other people's, beyond that of UNRELATED people: a camera's or a family's.
    SHARED: ClassVar = 0.65
    UNRELATED: ClassVar = 0.015
    # How much shorter than 1 their vectors are, which is to say how poor the pictures are.
    POOR: ClassVar = 1.1
    # Each other person teaches an SVM to ignore the camera. This, times the log of ENOUGH over their
    # number, stands in for those who are missing, as far as the person's own pictures are from one camera.
    ALONE: ClassVar = 0.04
    ENOUGH: ClassVar = 5
    PER_PERSON: ClassVar = 0.009  # times the log of their number,
    FEWEST: ClassVar = 3  # taken to be at least this: however few they are, their relatives call
    LEFT_OUT_NAMED: ClassVar = 0.01

    def threshold(self, machine: Machines, own: Floats, others: Sequence[Floats], views: int) -> float:
        """`own` has vectors at their own lengths, and `others` has each other person's at length 1."""
        tail = np.sort(outputs(self.negatives, machine)[:, 0])[-self.NEAREST :].mean()
        count, mean = len(own), unit(own).mean(axis=0)
        uniform = (count * mean @ mean - 1) / (count - 1) if count > 1 else self.USUAL
        shared = np.mean([rows.mean(axis=0) @ mean for rows in others]) if others else 0
        conditions = self.OWN * np.clip(uniform, 0, self.UNIFORM) + self.SHARED * max(
            shared - self.UNRELATED, 0
        )
        poor = 1 - np.linalg.norm(own, axis=1).mean()
        one_camera = np.interp(uniform, (self.USUAL, self.UNIFORM), (0, 1))
        alone = self.ALONE * one_camera * max(np.log(self.ENOUGH / (1 + len(others))), 0)
        return float(self.offset + self.TAIL * tail + conditions + self.POOR * poor + alone)

    def rise(self, classifier: Classifier) -> float:
        return float(self.PER_PERSON * np.log(max(len(classifier.views), self.FEWEST)))


@dataclass(frozen=True)
class SpreadRule:
    """For any SVM on any features. Half of the background people calibrate, and are no SVM's negatives."""

    background: Floats
    kernel: str

    PENALTY: ClassVar = PENALTY
    # A share of the SVM's output on its own pictures, and a number of its standard deviations on strangers.
    SAME_CONDITIONS: ClassVar = 0.29
    DEVIATIONS: ClassVar = {"linear": 2.2, "polynomial": 2.5}
    # Added to that share, divided by the number of people: each other teaches an SVM to ignore conditions.
    ALONE: ClassVar = 0.05
    # Each of a person's views is another chance for strangers: this many more, times the log of their number.
    PER_VIEW: ClassVar = 0.5
    BACKGROUND_NAMED: ClassVar = 0.005
    LEFT_OUT_NAMED: ClassVar = 0.03

    @property
    def negatives(self) -> Floats:
        return self.background[::2]

    def threshold(self, machine: Machines, own: Floats, others: Sequence[Floats], views: int) -> float:
        share = self.SAME_CONDITIONS + self.ALONE / (1 + len(others))
        deviations = self.DEVIATIONS[self.kernel] + self.PER_VIEW * np.log(views)
        spread = outputs(self.background[1::2], machine).std()
        return float(share * max(float(np.quantile(outputs(own, machine), 0.9)), 0) + deviations * spread)

    def rise(self, classifier: Classifier) -> float:
        best = margins(self.background[1::2], classifier).max(axis=1)
        return max(float(np.quantile(best, 1 - self.BACKGROUND_NAMED)), 0)


Rule = TailRule | SpreadRule


def fit_classifier(
    people: list[Floats], trusted: list[Floats], rule: Rule, method: Method, kept: Sequence[Person] = ()
) -> Classifier:
    """`people` has each person's vectors; `trusted` has those that surely show nobody else enrolled."""
    classifier = assemble([*fit_persons(people, rule, method), *kept])
    rise = rule.rise(classifier)

    left_out: list[float] = []
    folds = min(FOLDS, len(people))
    for fold in range(folds if folds > 1 else 0):
        others = [vectors for index, vectors in enumerate(people) if index % folds != fold]
        without = assemble(fit_persons(others, rule, method))
        left_out += margins(np.vstack(trusted[fold::folds]), without).max(axis=1).tolist()
    if left_out:
        rise = max(rise, float(np.quantile(left_out, 1 - rule.LEFT_OUT_NAMED)))

    pairs = fit_pairs(people) if method.pairwise and len(people) > 1 else None
    return replace(classifier, rise=rise, pairs=pairs)


def fit_persons(people: list[Floats], rule: Rule, method: Method) -> list[Person]:
    fitted, directions = [], [unit(vectors) for vectors in people]
    for index, vectors in enumerate(people):
        others = [*directions[:index], *directions[index + 1 :]]
        negatives = np.vstack([*others, rule.negatives])
        views = split_views(vectors) if method.name == "clustered" else [vectors]
        machines = [fit_machine(unit(view), negatives, method.kernel, rule.PENALTY) for view in views]
        thresholds = [rule.threshold(*pair, others, len(views)) for pair in zip(machines, views, strict=True)]
        fitted.append(Person(join(machines), np.array(thresholds, np.float32)))
    return fitted
