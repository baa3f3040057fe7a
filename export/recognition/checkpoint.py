"""Read the networks back out of an earlier features.onnx, so that the landmarks can be kept."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from edgeface.recognition.learned.network import Layer, Network


def load_networks(path: Path) -> tuple[Network, Network]:
    """The landmark network and the embedding network, with float weights."""
    constants: dict[str, NDArray[Any]] = {}
    networks, layers = [], list[Layer]()
    for node in onnx.load(path).graph.node:
        given: list[Any] = [constants.get(name) for name in node.input]
        attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        if node.op_type == "Constant":
            constants[node.output[0]] = onnx.numpy_helper.to_array(attributes["value"]).copy()
        elif node.op_type in ("Cast", "Mul") and all(name in constants for name in node.input):
            constants[node.output[0]] = np.float32(1) * given[0] * (given[1] if given[1:] else 1)
        elif node.op_type == "Conv":
            layers.append(Layer(given[1], given[2], attributes["strides"][0]))
        elif node.op_type == "QLinearConv":
            filters, bias = given[3] * given[4][:, None, None, None], given[8] * given[4] * given[1]
            layers.append(Layer(filters, bias.astype(np.float32), attributes["strides"][0]))
        elif node.op_type == "Gemm" and layers:
            networks.append(Network(tuple(layers), given[1], given[2]))
            layers = []
        if len(networks) == 3:
            break
    return networks[0], networks[2]  # the landmark network runs twice
