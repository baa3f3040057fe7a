"""Boxes as x, y, width and height."""

import numpy as np

from edgeface.common.arrays import AnyFloats


def overlaps(first: AnyFloats, second: AnyFloats) -> AnyFloats:
    """Intersection over union of (n, 4) and (m, 4) boxes, as (n, m)."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum((first[:, :2] + first[:, 2:])[:, None], (second[:, :2] + second[:, 2:])[None])
    shared = np.maximum(high - low, 0).prod(axis=2)
    union = first[:, 2:].prod(axis=1)[:, None] + second[:, 2:].prod(axis=1) - shared
    return np.asarray(shared / np.maximum(union, 1e-9))
