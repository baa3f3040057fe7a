"""What the estimators share in taking their settings and data."""

from numbers import Integral, Real

import numpy as np
from sklearn.utils import check_scalar

from edgeface.common.arrays import AnyFloats


def check_count(value: object, name: str, least: int = 1) -> None:
    check_scalar(value, name, Integral, min_val=least)


def check_positive(value: object, name: str) -> None:
    if not 0 < check_scalar(value, name, Real) < np.inf:
        raise ValueError(f"{name} must be a positive number, not {value}")


def total_variance(x: AnyFloats) -> float:
    """Mean squared distance of the rows from their mean; 1 if they are all the same."""
    return float((x - x[0]).var(axis=0).sum()) or 1.0


def round_to_float16(vectors: AnyFloats) -> AnyFloats:
    """The nearest values that float16 holds, as float64."""
    if np.abs(vectors).max() > np.finfo(np.float16).max:
        raise ValueError("The features are too large for float16=True: scale them, or set float16=False")
    return vectors.astype(np.float16).astype(np.float64)
