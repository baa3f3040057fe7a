"""int8 quantization: maps as uint8 and filters as int8, which every processor sums alike, and quickly.

The steps of a layer's outputs are powers of two, so converting to and from floats is exact too.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored

# Without dot-product instructions, x86 adds two products in 16 bits; larger filters could overflow that.
LARGEST_FILTER = 63
# The sum of two maps often lies midway between two bytes, which x86 and ARM round differently. With a step
# that is longer by this factor, it lies just below.
UNTIED = 1 + 2**-12
UNCLIPPED = 0.9999  # the share of a map's values that must fit in a byte


@Stored("units")
@dataclass(frozen=True)
class QuantScales:
    """What a 1 stands for in an int8 layer."""

    filters: Floats  # (outputs,)
    inputs: float
    outputs: float


def step_for(maps: Floats) -> float:
    """From samples of rectified maps."""
    return float(2 ** np.ceil(np.log2(np.quantile(maps, UNCLIPPED) / 255)))


def quantize_filters(filters: Floats, inputs: float, outputs: float) -> tuple[NDArray[np.int8], QuantScales]:
    """`filters` is (outputs, inputs, size, size), and the others are the steps of the maps."""
    scales = np.abs(filters).max(axis=(1, 2, 3)).clip(1e-9) / np.float32(LARGEST_FILTER)
    return np.rint(filters / scales[:, None, None, None]).astype(np.int8), QuantScales(
        scales, inputs, outputs
    )


def quantize(values: Floats, step: float) -> Floats:
    """No byte is negative, so this also rectifies."""
    return np.asarray(np.rint(values / np.float32(step)).clip(0, 255), np.float32)


def quantize_graph(values: Var, step: float) -> Var:
    return op.quantize_linear(values, *_scale(step))


def dequantize_graph(counts: Var, step: float) -> Var:
    """onnxruntime drops a conversion and its reverse, and adds two maps as bytes."""
    return op.dequantize_linear(counts, *_scale(step))


def requantize(sums: Floats, bias: Floats, scales: QuantScales) -> Floats:
    """From the filters' sums (..., outputs) over bytes to rectified responses."""
    responses = (sums + _quantized_bias(bias, scales)) * (np.float32(scales.inputs) * scales.filters)
    return quantize(responses, scales.outputs) * np.float32(scales.outputs)


def filter_graph(
    maps: Var,
    filters: NDArray[np.int8],
    bias: Floats,
    scales: QuantScales,
    shortcut: bool = False,
    **geometry: Any,
) -> Var:
    """Rectified responses. With `shortcut`, the maps are added first, so the responses keep their sign."""
    given = quantize_graph(maps, scales.inputs)
    scale = _scale(2 * scales.outputs, zero=128) if shortcut else _scale(scales.outputs)
    counts = op.qlinear_conv(
        given,
        *_scale(scales.inputs),
        *(op.const(filters), op.const(scales.filters), op.const(np.zeros(len(bias), np.int8))),
        *scale,
        op.const(_quantized_bias(bias, scales).astype(np.int32)),
        **geometry,
    )
    if shortcut:
        total = op.add(op.dequantize_linear(counts, *scale), dequantize_graph(given, scales.inputs))
        counts = quantize_graph(total, scales.outputs)
    return dequantize_graph(counts, scales.outputs)


def _quantized_bias(bias: Floats, scales: QuantScales) -> Floats:
    return np.rint(bias / scales.filters / np.float32(scales.inputs))


def _scale(step: float, zero: int = 0) -> tuple[Var, Var]:
    return op.const(step, np.float32), op.const(zero, np.uint8)
