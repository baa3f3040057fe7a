"""Kernel expansions, f(x) = sum_i weights_i k(vectors_i, x) + bias, in numpy and as graphs.

An SVM, a kernel PCA projection and a reduced set of either all have this form.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from spox import Var

from edgeface.common.arrays import AnyFloats
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored

KernelName = Literal["rbf", "poly", "linear"]

# `expand` holds at most this many kernel values at a time.
BLOCK_VALUES = 1 << 20
# Below this gamma |z|^2, a graph folds exp(-gamma |z|^2) into the weights, which saves a node.
MOST_FOLDED = 30


@Stored("kernel")
@dataclass(frozen=True)
class Kernel:
    """rbf: exp(-gamma |x - z|^2); poly: (gamma x.z + coef0)^degree; linear: x.z."""

    name: KernelName
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 3


@Stored("expansion")
@dataclass(frozen=True)
class Expansion:
    """k functions of d features that share m vectors."""

    kernel: Kernel
    vectors: AnyFloats  # (m, d)
    weights: AnyFloats  # (m, k)
    bias: AnyFloats  # (k,)


def constant(array: ArrayLike) -> Var:
    """A float32 value, stored as float16 when that loses nothing. onnxruntime folds the Cast on loading."""
    single = np.asarray(array, np.float32)
    with np.errstate(over="ignore"):
        half = single.astype(np.float16)
    if single.size > 1 and np.array_equal(half, single):
        return op.cast(op.const(half), to=np.float32)
    return op.const(single)


def kernel_values(kernel: Kernel, vectors: AnyFloats, x: AnyFloats) -> AnyFloats:
    """k(vectors_j, x_i) for vectors (m, d) and x (n, d), as (n, m)."""
    values: AnyFloats
    if kernel.name == "linear":
        values = x @ vectors.T
    elif kernel.name == "poly":
        base = kernel.gamma * (x @ vectors.T) + kernel.coef0
        values = np.ones_like(base)
        for _ in range(kernel.degree):  # many times faster than pow
            values *= base
    else:
        # Far from the origin |x|^2 - 2 x.z + |z|^2 cancels badly, and a shift changes no distance.
        centre = vectors.mean(axis=0)
        x, vectors = x - centre, vectors - centre
        values = x @ (2 * kernel.gamma * vectors.T)
        values -= kernel.gamma * np.einsum("ij,ij->i", vectors, vectors)
        values -= kernel.gamma * np.einsum("ij,ij->i", x, x)[:, None]
        np.exp(values, out=values)
    return values


def kernel_values_graph(kernel: Kernel, vectors: AnyFloats, x: Var, squares: Var | None = None) -> Var:
    """`kernel_values` for float32 x (n, d), where n may be zero. `squares` (n, 1) is |x|^2, if known."""
    stored = constant(vectors)
    if kernel.name == "linear":
        return op.gemm(x, stored, transB=1)
    if kernel.name == "poly":
        base = op.gemm(x, stored, constant([kernel.coef0]), alpha=float(kernel.gamma), transB=1)
        return op.pow(base, constant(kernel.degree))
    offsets = -kernel.gamma * np.square(vectors, dtype=np.float64).sum(axis=1)
    return op.exp(op.add(_exponents_graph(kernel, vectors, x, squares), constant(offsets)))


def _exponents_graph(kernel: Kernel, vectors: AnyFloats, x: Var, squares: Var | None = None) -> Var:
    """gamma (2 x.z - |x|^2)"""
    if squares is None:
        squares = op.reduce_sum_square(x, op.const([1]))
    gamma = float(kernel.gamma)
    return op.gemm(x, constant(vectors), squares, alpha=2 * gamma, beta=-gamma, transB=1)


def expand(expansion: Expansion, x: AnyFloats) -> AnyFloats:
    """The k functions at x (n, d), as float64 (n, k)."""
    outputs = np.empty((len(x), len(expansion.bias)))
    vectors = np.asarray(expansion.vectors, np.float64)
    step = max(64, BLOCK_VALUES // len(vectors))
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        outputs[rows] = kernel_values(expansion.kernel, vectors, x[rows]) @ expansion.weights + expansion.bias
    return outputs


def expand_graph(expansion: Expansion, x: Var) -> Var:
    """`expand` for float32 x (n, d), where n may be zero."""
    kernel, vectors, weights = expansion.kernel, expansion.vectors, constant(expansion.weights)
    offsets = kernel.gamma * np.square(vectors, dtype=np.float64).sum(axis=1, keepdims=True)
    if kernel.name == "rbf" and offsets.max() < MOST_FOLDED:
        values, weights = (
            op.exp(_exponents_graph(kernel, vectors, x)),
            op.mul(weights, constant(np.exp(-offsets))),
        )
    else:
        values = kernel_values_graph(kernel, vectors, x)
    return op.gemm(values, weights, constant(expansion.bias))
