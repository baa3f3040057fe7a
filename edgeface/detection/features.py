"""Front ends: grey levels to the descriptors on which the kernel machines decide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.graphs import quantization
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.graphs.quantization import QuantScales
from edgeface.kernels.expansion import constant

Value = TypeVar("Value", Floats, Var)

# What new models get; a stored one states its own.
KNEE = 6.0
FLAT = 1.0


class Planes(NamedTuple, Generic[Value]):
    """Pictures or patches."""

    grey: Value  # (n, 1, height, width) from 0 to 255
    chroma: Value | None = None  # (n, 2, any, any) Cb and Cr of the same view, centred on zero


@Stored("chroma_filters")
@dataclass(frozen=True)
class ChromaFilters:
    filters: NDArray[Any]  # (outputs, 2, size, size)
    stride: int
    padding: int


@Stored("layer", keys={"scales": "units"})
@dataclass(frozen=True)
class Layer:
    """A bank of rectified filters."""

    filters: NDArray[Any]  # (outputs, inputs, size, size)
    bias: Floats  # (outputs,)
    stride: int
    padding: int
    overhang: int = 0  # more padding below and to the right
    chroma: ChromaFilters | None = None  # their responses are added before rectifying
    scales: QuantScales | None = (
        None  # if the filters are int8; any chroma filters then have the others' geometry
    )


@Stored("filter_bank")
@dataclass(frozen=True)
class FilterBank:
    """Filters see log(1 + grey / knee). The first layer's sum to zero, so exposure cancels above the knee."""

    layers: tuple[Layer, ...]
    knee: float

    @property
    def channels(self) -> int:
        return len(self.layers[-1].bias)


@Stored("grey_pixels")
@dataclass(frozen=True)
class GreyPixels:
    """A patch at zero mean and unit variance."""

    flat: float  # added to the variance, in grey levels squared, so that a flat patch stays flat


FrontEnd = FilterBank | GreyPixels


def float_layer(layer: Layer) -> Layer:
    """The same layer with float filters."""
    if not layer.scales:
        return layer
    scales = layer.scales.filters[:, None, None, None]
    chroma = layer.chroma and replace(
        layer.chroma, filters=layer.chroma.filters * scales * np.float32(layer.scales.inputs)
    )
    return replace(layer, filters=layer.filters * scales, chroma=chroma, scales=None)


def logarithm(grey: Floats, knee: float) -> Floats:
    return np.log(1 + grey / np.float32(knee))


def logarithm_graph(grey: Var, knee: float) -> Var:
    return op.log(op.add(op.mul(grey, op.const(1 / knee, np.float32)), op.const(1, np.float32)))


def filter_maps(layers: Sequence[Layer], maps: Floats, chroma: Floats | None) -> Floats:
    """Maps (n, channels, rows, columns) through each layer in turn."""
    for layer in layers:
        scales = layer.scales
        sums = _correlate(
            quantization.quantize(maps, scales.inputs) if scales else maps, layer, layer.overhang
        )
        if layer.chroma and chroma is not None:
            sums += _correlate(np.rint(chroma) if scales else chroma, layer.chroma)
        responses = (
            quantization.requantize(sums, layer.bias, scales) if scales else np.maximum(sums + layer.bias, 0)
        )
        maps = responses.transpose(0, 3, 1, 2)
    return np.asarray(maps, np.float32)


def _correlate(maps: Floats, bank: Layer | ChromaFilters, overhang: int = 0) -> Floats:
    padded = np.pad(maps, [(0, 0), (0, 0), *[(bank.padding, bank.padding + overhang)] * 2])
    windows = sliding_window_view(padded, bank.filters.shape[2:], axis=(2, 3))
    return np.tensordot(windows[:, :, :: bank.stride, :: bank.stride], bank.filters, ([1, 4, 5], [1, 2, 3]))


def filter_maps_graph(layers: Sequence[Layer], maps: Var, chroma: Var | None) -> Var:
    for layer in layers:
        if layer.scales:
            maps = _integer_maps_graph(layer, layer.scales, maps, chroma, bool(layers[0].scales))
            continue
        maps = _correlate_graph(maps, layer, constant(layer.bias), layer.overhang)
        if layer.chroma and chroma is not None:
            maps = op.add(maps, _correlate_graph(chroma, layer.chroma))
        maps = op.relu(maps)
    return maps


def _integer_maps_graph(
    layer: Layer, scales: QuantScales, maps: Var, chroma: Var | None, all_int8: bool
) -> Var:
    filters = layer.filters
    if layer.chroma and chroma is not None:  # bytes have no sign, so it joins the maps once for each
        signed = op.concat([chroma, op.neg(chroma)], axis=1)
        if all_int8:
            both = op.concat(
                [quantization.quantize_graph(maps, scales.inputs), quantization.quantize_graph(signed, 1)],
                axis=1,
            )
            maps = quantization.dequantize_graph(both, scales.inputs)
        else:  # onnxruntime would quantize the filters of a float layer that lay between two conversions
            maps = op.concat([maps, op.mul(signed, constant(scales.inputs))], axis=1)
        filters = np.hstack([filters, layer.chroma.filters, -layer.chroma.filters])
    return quantization.filter_graph(maps, filters, layer.bias, scales, **_geometry(layer, layer.overhang))


def as_bytes_graph(maps: Var, layer: Layer, use: Callable[[Var], Var]) -> Var:
    """Rearrange a layer's maps, as bytes where it has made bytes."""
    if not layer.scales:
        return use(maps)
    step = layer.scales.outputs
    return quantization.dequantize_graph(use(quantization.quantize_graph(maps, step)), step)


def shape_graph(maps: Var, layer: Layer, start: int = 0) -> Var:
    """Of a layer's maps, without making floats of its bytes."""
    return op.shape(
        quantization.quantize_graph(maps, layer.scales.outputs) if layer.scales else maps, start=start
    )


def _correlate_graph(
    maps: Var, bank: Layer | ChromaFilters, bias: Var | None = None, overhang: int = 0
) -> Var:
    return op.conv(maps, constant(bank.filters), bias, **_geometry(bank, overhang))


def _geometry(bank: Layer | ChromaFilters, overhang: int) -> dict[str, Any]:
    return {"strides": [bank.stride] * 2, "pads": [bank.padding] * 2 + [bank.padding + overhang] * 2}


def standardise(grey: Floats, flat: float = FLAT) -> Floats:
    """Patches (n, 1, size, size) at zero mean and unit variance: the front end without filters."""
    centred = grey - grey.mean(axis=(2, 3), keepdims=True)
    return np.asarray(centred / np.sqrt((centred**2).mean(axis=(2, 3), keepdims=True) + flat), np.float32)


def standardise_graph(grey: Var, flat: float) -> Var:
    one, zero = op.const([1], np.float32), op.const([0], np.float32)
    return op.instance_normalization(grey, one, zero, epsilon=flat)


def describe(front_end: FrontEnd, patches: Planes[Floats]) -> Floats:
    """Patches to descriptors (n, d)."""
    if isinstance(front_end, GreyPixels):
        maps = standardise(patches.grey, front_end.flat)
    else:
        maps = filter_maps(front_end.layers, logarithm(patches.grey, front_end.knee), patches.chroma)
    return maps.reshape(len(maps), int(np.prod(maps.shape[1:])))


def describe_graph(front_end: FrontEnd, patches: Planes[Var]) -> Var:
    if isinstance(front_end, GreyPixels):
        return op.flatten(standardise_graph(patches.grey, front_end.flat))
    logs = logarithm_graph(patches.grey, front_end.knee)
    return op.flatten(filter_maps_graph(front_end.layers, logs, patches.chroma))


def mirror_order(front_end: FrontEnd, size: int) -> NDArray[np.int64]:
    """The permutation that turns a patch's descriptor into its mirror image's.

    The second half of each layer's filters are the mirror images of the first, so one pass describes both.
    """
    if isinstance(front_end, GreyPixels):
        return np.arange(size * size).reshape(size, size)[:, ::-1].ravel()
    return np.roll(np.arange(front_end.channels), front_end.channels // 2)
