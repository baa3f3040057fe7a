"""Front ends: grey levels to the descriptors on which the kernel machines decide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.terms import floats
from edgeface.graphs import quantization
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.graphs.quantization import QuantScales
from edgeface.kernels.expansion import constant

Value = TypeVar("Value", Floats, Var)

# What new models get; a stored one states its own.
KNEE = 6.0
FLAT = 1.0
# A tone is a grey level that the filters see, in these steps. Brightening takes it past 255.
TONE_STEP = 0.25
TONES = 2**13
BOTH_SIGNS = np.kron([1, -1], np.eye(2, dtype=np.float32))  # Cb and Cr -> Cb, Cr, -Cb and -Cr


class Planes(NamedTuple, Generic[Value]):
    """Pictures or patches."""

    grey: Value  # (n, 1, height, width) from 0 to 255
    chroma: Value | None = None  # (n, 2, any, any) Cb and Cr of the same view, centred on zero


class Luma(NamedTuple):
    """Sampled pictures or patches in a graph, which need never be floats on their way to the filters."""

    grey: Var  # (1, any) luma plus a half. A picture's by columns, and patches' in the order of `squares`
    shape: Var | int  # a picture's (1, width, height), which are even, or the side of square patches
    tones: Var  # as in `GraphSampler`
    chroma: Var | None  # uint8 (n, rows, columns, 4), by `BOTH_SIGNS`, since bytes have no sign

    def toned(self, table: NDArray[Any]) -> Var:
        """The table's entry for the tone of each pixel's nearest whole level."""
        by_level = op.gather_elements(op.const(table[None]), self.tones, axis=1)
        return op.gather_elements(by_level, op.cast(self.grey, to=np.int32), axis=1)

    def planes(self) -> Planes[Var]:
        """Of patches."""
        assert isinstance(self.shape, int)
        order = squares(self.shape).ravel()
        places = np.unique(order, return_index=True)[1].reshape(1, self.shape, self.shape)
        grey = op.mul(op.cast(self.toned(np.arange(TONES, dtype=np.int16)), to=np.float32), floats(TONE_STEP))
        grey = op.gather(op.reshape(grey, op.const([-1, order.size])), op.const(places, np.int32), axis=1)
        signed = self.chroma and op.cast(self.chroma, to=np.float32)
        return Planes(grey, signed and channels_first(op.matmul(signed, floats(BOTH_SIGNS.T))))


def squares(size: int) -> NDArray[np.intp]:
    """The numbers of a patch's pixels as (rows, columns, 4). An odd patch repeats its last row and column."""
    half = (size + 1) // 2
    numbers = np.pad(np.arange(size**2).reshape(size, size), (0, size % 2), "edge")
    return numbers.reshape(half, 2, half, 2).transpose(0, 2, 3, 1).reshape(half, half, 4)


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


def log_table(knee: float, step: float) -> NDArray[np.uint8]:
    """Each tone's logarithm, in steps."""
    levels = np.arange(TONES, dtype=np.float32) * np.float32(TONE_STEP)
    return quantization.quantize(logarithm(levels, knee), step).astype(np.uint8)


def space_to_depth_graph(
    layers: Sequence[Layer], luma: Luma, knee: float, step: float
) -> tuple[list[Layer], Var]:
    """The logarithms with squares of four pixels for channels, and layers that make the same of those.

    onnxruntime's quick convolution needs inputs in fours and outputs in eights. The first stride is even.
    """
    first, second, *others = layers
    odd, more = first.filters.shape[2] % 2, -len(first.bias) % 8
    filters = np.pad(first.filters[:, 0], [(0, more), (0, odd), (0, odd)])
    count, size = len(filters), filters.shape[1] // 2
    filters = filters.reshape(count, size, 2, size, 2).transpose(0, 4, 2, 1, 3).reshape(count, 4, size, size)
    scales = first.scales and replace(first.scales, filters=np.pad(first.scales.filters, (0, more), "edge"))
    folded = Layer(filters, np.pad(first.bias, (0, more)), first.stride // 2, 0, scales=scales)
    second = replace(second, filters=np.pad(second.filters, [(0, 0), (0, more), (0, 0), (0, 0)]))

    logs = luma.toned(log_table(knee, step))
    if isinstance(luma.shape, int):
        assert first.padding == first.overhang == 0
        logs = op.reshape(logs, op.const([-1, *squares(luma.shape).shape]))
    else:
        before, after = first.padding, first.padding + first.overhang + odd
        after -= (before + after) % 2
        logs = op.pad(op.reshape(logs, luma.shape), op.const([0, before, before, 0, after, after]))
        logs = op.transpose(op.reshape(logs, op.const([0, 0, -1, 2])), perm=[0, 2, 1, 3])
        logs = op.reshape(logs, op.const([0, 0, -1, 4]))
    return [folded, second, *others], quantization.dequantize_graph(channels_first(logs), step)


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
    """The chroma is as in `Planes`, or as in `Luma` if every layer is int8."""
    for layer in layers:
        if layer.scales:
            maps = _integer_maps_graph(layer, layer.scales, maps, chroma)
            continue
        maps = _correlate_graph(maps, layer, constant(layer.bias), layer.overhang)
        if layer.chroma and chroma is not None:
            maps = op.add(maps, _correlate_graph(chroma, layer.chroma))
        maps = op.relu(maps)
    return maps


def _integer_maps_graph(layer: Layer, scales: QuantScales, maps: Var, chroma: Var | None) -> Var:
    filters = layer.filters
    if layer.chroma and chroma is not None:  # bytes have no sign, so it joins the maps once for each
        if chroma.unwrap_tensor().dtype == np.uint8:
            both = op.concat(
                [quantization.quantize_graph(maps, scales.inputs), channels_first(chroma)], axis=1
            )
            maps = quantization.dequantize_graph(both, scales.inputs)
        else:  # onnxruntime would quantize the filters of a float layer that lay between two conversions
            signed = op.concat([chroma, op.neg(chroma)], axis=1)
            maps = op.concat([maps, op.mul(signed, constant(scales.inputs))], axis=1)
        filters = np.hstack([filters, layer.chroma.filters, -layer.chroma.filters])
    return quantization.filter_graph(maps, filters, layer.bias, scales, **_geometry(layer, layer.overhang))


def as_bytes_graph(maps: Var, layer: Layer, use: Callable[[Var], Var]) -> Var:
    """Rearrange a layer's maps, as bytes where it has made bytes."""
    if not layer.scales:
        return use(maps)
    step = layer.scales.outputs
    return quantization.dequantize_graph(use(quantization.quantize_graph(maps, step)), step)


def channels_last(maps: Var) -> Var:
    """onnxruntime keeps int8 maps so, and then drops this node and its reverse."""
    return op.transpose(maps, perm=[0, 2, 3, 1])


def channels_first(maps: Var) -> Var:
    return op.transpose(maps, perm=[0, 3, 1, 2])


def rows_and_columns_graph(maps: Var, layer: Layer) -> Var:
    """Of a layer's maps, without making floats of its bytes."""
    return op.shape(
        quantization.quantize_graph(maps, layer.scales.outputs) if layer.scales else maps, start=2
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


def describe_graph(front_end: FrontEnd, patches: Planes[Var] | Luma) -> Var:
    if isinstance(patches, Luma):
        if isinstance(front_end, FilterBank) and (scales := front_end.layers[0].scales):
            layers, logs = space_to_depth_graph(front_end.layers, patches, front_end.knee, scales.inputs)
            return op.flatten(filter_maps_graph(layers, logs, patches.chroma))
        patches = patches.planes()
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
