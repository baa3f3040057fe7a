"""Short forms for constants and shapes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored


def floats(value: ArrayLike) -> Var:
    return op.const(np.asarray(value, np.float32))


@Stored("bytes")
@dataclass(frozen=True)
class Quantised:
    """An array as a byte for each number, and scales."""

    values: NDArray[np.int8]
    scales: Floats

    def expanded(self) -> Floats:
        return np.asarray(self.values * self.scales, np.float32)


def quantise(array: Floats, axis: int | tuple[int, ...] = -2) -> Quantised:
    """The numbers along `axis` share a scale; by default each column has one."""
    scales = np.abs(array).max(axis=axis, keepdims=True).clip(1e-20) / np.float32(127)
    return Quantised(np.rint(array / scales).astype(np.int8), scales.astype(np.float32))


def compact(array: Quantised) -> Var:
    """A float32 constant that the file stores as bytes. onnxruntime expands it once, on loading."""
    return op.mul(op.cast(op.const(array.values), to=np.float32), floats(array.scales))


def integers(*values: int) -> Var:
    return op.const(np.array(values, np.int64))


def reshape(value: Var, *shape: int) -> Var:
    return op.reshape(value, integers(*shape))


def affine(rows: Var, weights: Floats) -> Var:
    """`rows @ weights[:-1] + weights[-1]`."""
    return op.gemm(rows, floats(weights[:-1]), floats(weights[-1]))


def unit(rows: Var) -> Var:
    """Scale the last axis to length 1. Zeros stay zeros."""
    return op.lp_normalization(rows, axis=-1, p=2)
