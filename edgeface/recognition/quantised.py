"""Arrays stored as int8."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.graphs.parts import Stored


@Stored("bytes")
@dataclass(frozen=True)
class Quantised:
    """An array as a byte for each number, and scales."""

    values: NDArray[np.int8]
    scales: Floats

    def expanded(self) -> Floats:
        return np.asarray(self.values * self.scales, np.float32)


def quantise(array: Floats, axis: int | tuple[int, ...] = -2, largest: int = 127) -> Quantised:
    """The numbers along `axis` share a scale; by default each column has one."""
    scales = np.abs(array).max(axis=axis, keepdims=True).clip(1e-20) / np.float32(largest)
    return Quantised(np.rint(array / scales).astype(np.int8), scales.astype(np.float32))
