"""Short forms for constants and shapes."""

import numpy as np
from numpy.typing import ArrayLike
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import op
from edgeface.recognition.quantised import Quantised


def floats(value: ArrayLike) -> Var:
    return op.const(np.asarray(value, np.float32))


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
