"""The fused machine of Li et al. (2001): a kernel PCA and SVMs for each view, their evidence summed.

The graph sees only a few rows, so its cost is mostly per node: all views go through each node together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from spox import Var

from edgeface.common.arrays import AnyFloats
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.kernels.expansion import MOST_FOLDED, Expansion, constant, expand


@Stored("fused_machine")
@dataclass(frozen=True)
class FusedMachine:
    """One projection and one classifier for each view. Views may differ in size and in gamma."""

    projections: tuple[Expansion, ...]  # features -> components, with the centring folded in
    classifiers: tuple[Expansion, ...]  # components -> evidence for each class


def project(machine: FusedMachine, x: AnyFloats) -> list[AnyFloats]:
    """Equation 14: each view's kernel principal components (n, components) of x (n, d)."""
    return [expand(projection, x) for projection in machine.projections]


def project_graph(machine: FusedMachine, x: Var) -> Var:
    """`project` as one array (views, n, components); views with fewer components end in zeros."""
    bias = _stack([projection.bias[None] for projection in machine.projections])
    return op.add(_weighted_kernels(machine.projections, x, feature_axis=1), constant(bias))


def view_evidence(machine: FusedMachine, x: AnyFloats) -> AnyFloats:
    """Each view's evidence for each class, (views, n, classes)."""
    return np.stack([expand(*pair) for pair in zip(machine.classifiers, project(machine, x), strict=True)])


def evidence(machine: FusedMachine, x: AnyFloats) -> AnyFloats:
    """Equation 15: the evidence for each class summed over the views, (n, classes)."""
    total: AnyFloats = view_evidence(machine, x).sum(axis=0)
    return total


def evidence_graph(machine: FusedMachine, x: Var) -> Var:
    """`evidence` for float32 x (n, d), where n may be zero."""
    views = _weighted_kernels(machine.classifiers, project_graph(machine, x), feature_axis=2)
    bias = np.sum([classifier.bias for classifier in machine.classifiers], axis=0)
    return op.add(op.reduce_sum(views, op.const([0]), keepdims=0), constant(bias))


def _weighted_kernels(expansions: Sequence[Expansion], x: Var, feature_axis: int) -> Var:
    """Every expansion less its bias, (views, n, k), of a shared x (n, d) or of x (views, n, d).

    Arithmetic on constants is written as nodes so that vectors stay float16 in the file; onnxruntime
    folds it on loading.
    """
    kernels = [expansion.kernel for expansion in expansions]
    if len({(kernel.name, kernel.coef0, kernel.degree) for kernel in kernels}) > 1:
        raise ValueError(f"The views' kernels may differ only in gamma, but they are {kernels}")
    vectors = _stack([expansion.vectors.T for expansion in expansions])  # (views, d, m)
    gamma = np.reshape([kernel.gamma for kernel in kernels], (-1, 1, 1))
    weights = constant(_stack([expansion.weights for expansion in expansions]))
    if kernels[0].name == "linear":
        values = op.matmul(x, constant(vectors))
    elif kernels[0].name == "poly":
        products = op.matmul(x, op.mul(constant(vectors), constant(gamma)))
        values = op.pow(op.add(products, constant(kernels[0].coef0)), constant(kernels[0].degree))
    else:
        # -gamma |x - z|^2 = (x, |x|^2) . gamma (2z, -1) - gamma |z|^2
        lifted = op.concat([x, op.reduce_sum_square(x, op.const([feature_axis]))], axis=feature_axis)
        padded = np.pad(vectors, ((0, 0), (0, 1), (0, 0)), constant_values=-0.5)
        products = op.matmul(lifted, op.mul(constant(padded), constant(2 * gamma)))
        offsets = gamma * np.square(vectors).sum(axis=1, keepdims=True)
        if offsets.max() < MOST_FOLDED:
            values, weights = op.exp(products), op.mul(weights, constant(np.exp(-offsets).swapaxes(1, 2)))
        else:
            values = op.exp(op.sub(products, constant(offsets)))
    return op.matmul(values, weights)


def _stack(matrices: Sequence[ArrayLike]) -> AnyFloats:
    """Stack matrices of unequal sizes, padded with zeros."""
    shapes = [np.shape(matrix) for matrix in matrices]
    stacked = np.zeros((len(matrices), *np.max(shapes, axis=0)))
    for layer, matrix, (rows, columns) in zip(stacked, matrices, shapes, strict=True):
        layer[:rows, :columns] = matrix
    return stacked
