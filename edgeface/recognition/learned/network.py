"""A stack of convolutions and a linear readout. `export.recognition.network` is the same in torch."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import op
from edgeface.graphs.quantization import QuantScales, filter_graph
from edgeface.recognition.quantised import quantise
from edgeface.recognition.values import compact, floats, integers

# Grey levels are measured from the mean of a face's middle, in its standard deviations plus this many levels,
NOISE = 3.0
# and cut off at this many.
LIMIT = 4.0


@dataclass(frozen=True)
class Layer:
    """A convolution and a rectifier. With a stride of 1, the input is added before the rectifier."""

    filters: NDArray[Any]  # (outputs, inputs, size, size)
    bias: Floats  # (outputs,)
    stride: int
    units: QuantScales | None = None  # if the filters are int8


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]
    weights: Floats  # (the last layer's channels * cells, outputs)
    bias: Floats  # (outputs,)


@dataclass(frozen=True)
class Window:
    """What a network sees."""

    height: int
    width: int
    middle: tuple[int, int, int, int]  # top, left, bottom and right of the part that is surely skin


def standardise(faces: Floats, window: Window) -> Floats:
    """Take brightness and contrast out of grey levels (n, height, width)."""
    top, left, bottom, right = window.middle
    middle = faces[:, top:bottom, left:right]
    mean, spread = middle.mean(axis=(1, 2), keepdims=True), middle.std(axis=(1, 2), keepdims=True)
    standard: Floats = ((faces - mean) / (spread + NOISE)).clip(-LIMIT, LIMIT)
    return standard


def standardise_graph(faces: Var, window: Window) -> Var:
    """The same for (n, 1, height, width)."""
    axes = integers(2, 3)
    middle = op.slice(faces, integers(*window.middle[:2]), integers(*window.middle[2:]), axes)
    mean = op.reduce_mean(middle, axes)
    centred = op.sub(middle, mean)
    spread = op.sqrt(op.reduce_mean(op.mul(centred, centred), axes))
    return op.clip(op.div(op.sub(faces, mean), op.add(spread, floats(NOISE))), floats(-LIMIT), floats(LIMIT))


def network_graph(faces: Var, network: Network, window: Window) -> Var:
    """From grey levels (n, 1, height, width) to (n, outputs)."""
    maps = standardise_graph(faces, window)
    for layer in network.layers:
        strides, pads = [layer.stride] * 2, [layer.filters.shape[-1] // 2] * 4
        if layer.units:
            maps = filter_graph(
                maps, layer.filters, layer.bias, layer.units, layer.stride == 1, strides=strides, pads=pads
            )
        else:
            first = layer is network.layers[0]  # its weights are few, and rounding them costs most
            filters = floats(layer.filters) if first else compact(quantise(layer.filters, (1, 2, 3)))
            new = op.conv(maps, filters, floats(layer.bias), strides=strides, pads=pads)
            maps = op.relu(op.add(new, maps) if layer.stride == 1 else new)
    return op.gemm(op.flatten(maps), compact(quantise(network.weights)), floats(network.bias))
