"""Small terms that the detector's stages share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.kernels.expansion import constant


@Stored("linear")
@dataclass(frozen=True)
class Linear:
    """An affine read-out."""

    weights: Floats  # (d, k)
    bias: Floats  # (k,)

    def outputs(self, columns: list[int], offsets: ArrayLike = 0) -> "Linear":
        """Some of the outputs, each plus a number."""
        return Linear(self.weights[:, columns], np.add(self.bias[columns], offsets, dtype=np.float32))


def read_out(linear: Linear, x: Floats) -> Floats:
    return np.asarray(x @ linear.weights + linear.bias, np.float32)


def read_out_graph(linear: Linear, x: Var) -> Var:
    return op.gemm(x, constant(linear.weights), constant(linear.bias))


def floats(value: ArrayLike) -> Var:
    return op.const(value, np.float32)


def ints(value: ArrayLike) -> Var:
    return op.const(value, np.int32)


def to_int64(value: Var) -> Var:
    return op.cast(value, to=np.int64)


def sides_graph(image: Var) -> Var:
    """The height and the width as floats. onnxruntime merges repeats of these nodes."""
    return op.cast(op.shape(image, end=2), to=np.float32)


def given_or(
    option: Var | None, default: Callable[[], Var], convert: Callable[[Var], Var] = lambda given: given
) -> Var:
    """An optional input's value. An initializer as default would print a warning at every load."""
    if option is None:
        return default()
    return op.if_(
        op.optional_has_element(option),
        then_branch=lambda: [convert(op.optional_get_element(option))],
        else_branch=lambda: [op.identity(default())],
    )[0]


def column(matrix: Var, start: int, count: int = 1) -> Var:
    """matrix[:, start : start + count]"""
    return op.slice(matrix, op.const([start]), op.const([start + count]), op.const([1]))


def pick(matrix: Var, *columns: int) -> Var:
    """matrix[:, columns]"""
    return op.gather(matrix, op.const(columns), axis=1)


def mix(matrix: Var, weights: ArrayLike) -> Var:
    """matrix @ weights. On a few rows a node costs more than its arithmetic, and this replaces several."""
    return op.matmul(matrix, floats(weights))
