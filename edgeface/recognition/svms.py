"""Fit the SVMs of Heisele, Ho and Poggio to the vectors of enrolled and background people."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.recognition.classifier import Machines

PENALTY = 0.3
# An SVM depends only on the points near its margin, so the rest are not shown to it. That keeps the cost of
# each person constant as a gallery grows.
MOST_POSITIVES = 600
MOST_NEGATIVES = 1000
# Limits of the linear solver, which usually needs under half of each.
NEWTON_STEPS, CONJUGATE_STEPS = 20, 30
# Synthetic vectors for each polynomial SVM.
REDUCED = 24
# Divisive clustering stops at this many views of a person, and makes no view of fewer vectors than this.
MOST_VIEWS = 4
LEAST_IN_VIEW = 3


def split_views(vectors: Floats) -> list[Floats]:
    """Divisive clustering: split the cluster with the largest variance in two, again and again."""
    views = [vectors]
    whole: list[Floats] = []
    while views and len(views) + len(whole) < MOST_VIEWS:
        widest = views.pop(int(np.argmax([view.var(axis=0).sum() for view in views])))
        side = _halve(widest)
        if min(side.sum(), (~side).sum()) < LEAST_IN_VIEW:
            whole.append(widest)
        else:
            views += [widest[side], widest[~side]]
    return whole + views


def _halve(vectors: Floats) -> NDArray[np.bool_]:
    """Two means, started from a cut across the direction of most variance."""
    centred = vectors - vectors.mean(axis=0)
    side: NDArray[np.bool_] = centred @ np.linalg.svd(centred, full_matrices=False)[2][0] > 0
    for _ in range(10):
        if side.all() or not side.any():
            break
        first, second = centred[side].mean(axis=0), centred[~side].mean(axis=0)
        side = (centred - (first + second) / 2) @ (first - second) > 0
    return side


def fit_machine(positives: Floats, negatives: Floats, kernel: str, penalty: float = PENALTY) -> Machines:
    """One SVM without its bias, scaled so that its output is a cosine in the kernel's feature space."""
    samples, labels = _training_set(positives, negatives)
    if kernel == "linear":
        weights = _linear(samples, labels, penalty)[None, :-1]
        return Machines.linear(weights / np.linalg.norm(weights).clip(1e-12))

    from sklearn.svm import SVC

    # The sum of a (1 + x . s)^2 over support vectors s is 2 x . w + x Q x, as the a add up to zero.
    svm = SVC(C=penalty, kernel="precomputed", class_weight="balanced")
    svm.fit((1 + samples @ samples.T) ** 2, labels)
    support, amounts = samples[svm.support_], svm.dual_coef_[0]
    linear = amounts @ support
    values, vectors = np.linalg.eigh((support.T * amounts) @ support)
    kept = np.argsort(-np.abs(values))[:REDUCED]
    # Leaving the constant aside, a vector of length 1 has length sqrt(3) in the feature space.
    length = np.sqrt(3 * (2 * linear @ linear + values[kept] @ values[kept])).clip(1e-12)
    parts = 2 * linear / length, vectors.T[kept], values[kept] / length
    return Machines(*(part[None].astype(np.float32) for part in parts))


def fit_pairs(people: list[Floats]) -> Floats:
    """A linear SVM for each two people: (dimensions + 1, pairs)."""
    return np.column_stack([_linear(*_training_set(*pair)) for pair in combinations(people, 2)])


def _training_set(positives: Floats, negatives: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    positives = positives[np.random.default_rng(0).permutation(len(positives))[:MOST_POSITIVES]]
    negatives = negatives[np.argsort(negatives @ -positives.mean(axis=0))[:MOST_NEGATIVES]]
    return np.vstack([positives, negatives]), np.arange(len(positives) + len(negatives)) < len(positives)


def _linear(samples: Floats, labels: NDArray[np.bool_], penalty: float = PENALTY) -> Floats:
    """Weights, then the bias, as from scikit-learn's `LinearSVC(penalty, class_weight="balanced")`.

    Importing that takes 100 MB, which a Pi Zero 2 does not have beside a running camera. The squared hinge
    loss is a ridge regression on the samples inside the margin, so each Newton step solves that and finds
    them anew (Keerthi and DeCoste 2005).
    """
    signed = np.column_stack([samples, np.ones(len(samples))]).astype(np.float32)
    signed[~labels] *= -1
    costs = (penalty * len(labels) / np.where(labels, labels.sum(), (~labels).sum())).astype(np.float32)
    weights, inside = np.zeros(signed.shape[1], np.float32), np.ones(len(labels), bool)
    for _ in range(NEWTON_STEPS):
        weights = _ridge(signed[inside], costs[inside], weights)
        before, inside = inside, signed @ weights < 1
        if (inside == before).all():
            break
    return weights


def _ridge(rows: Floats, costs: Floats, weights: Floats) -> Floats:
    """Minimise |w|^2 + the sum of cost * (1 - row . w)^2 by conjugate gradients, starting from `weights`."""
    direction = residual = (costs * (1 - rows @ weights)) @ rows - weights
    for _ in range(CONJUGATE_STEPS):
        if (size := residual @ residual) < 1e-3:
            break
        curved = direction + (costs * (rows @ direction)) @ rows
        step = size / (direction @ curved)
        weights, residual = weights + step * direction, residual - step * curved
        direction = residual + (residual @ residual) / size * direction
    return weights
