"""Support vector machines as kernel expansions."""

from itertools import combinations
from typing import get_args

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.svm import SVC

from edgeface.common.arrays import AnyFloats
from edgeface.kernels.expansion import Expansion, Kernel, KernelName, kernel_values

# The output for a class without samples: far below the margin at -1.
ABSENT = -10.0
# Of the margin. libsvm's default of 0.001 takes far longer and classifies no better.
TOLERANCE = 0.05


def svc_expansion(svc: SVC) -> Expansion:
    """A fitted SVC's outputs: its decision function for two classes, else one for each pair of classes."""
    if svc.kernel not in get_args(KernelName):
        raise ValueError(f"The SVC's kernel must be one of {get_args(KernelName)}, not {svc.kernel!r}")
    if not isinstance(svc.support_vectors_, np.ndarray):
        raise ValueError("The SVC was fitted on a sparse matrix: fit it on a dense one")
    # scikit-learn has no public name for the number that gamma="scale" became.
    kernel = Kernel(svc.kernel, float(svc._gamma), float(svc.coef0), int(svc.degree))
    owner = np.repeat(np.arange(len(svc.classes_)), svc.n_support_)
    # libsvm keeps a vector's coefficient against each other class, skipping its own.
    columns = [
        svc.dual_coef_[second - 1] * (owner == first) + svc.dual_coef_[first] * (owner == second)
        for first, second in combinations(range(len(svc.classes_)), 2)
    ]
    return Expansion(kernel, svc.support_vectors_, np.column_stack(columns), svc.intercept_)


def one_against_the_rest(
    kernel: Kernel, x: AnyFloats, labels: NDArray[np.intp], classes: int, C: float
) -> Expansion:
    """An SVM for each class index below `classes`. They share one Gram matrix, of 8 n^2 bytes."""
    gram = kernel_values(kernel, x, x)
    weights, bias = np.zeros((len(x), classes)), np.full(classes, ABSENT)
    with config_context(assume_finite=True):
        for label in np.unique(labels):
            svc = SVC(kernel="precomputed", C=C, tol=TOLERANCE).fit(gram, labels == label)
            weights[svc.support_, label], bias[label] = svc.dual_coef_[0], svc.intercept_[0]
    support = weights.any(axis=1)
    return Expansion(kernel, x[support], weights[support], bias)
