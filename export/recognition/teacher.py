"""Label faces with a larger network's embeddings. Only its outputs are used, never its weights."""

from pathlib import Path
from typing import Any

import onnx
import torch
from torch.nn import functional

from edgeface.recognition.learned.alignment import ARCFACE_SIDE, ARCFACE_TEMPLATE, lattice
from export.recognition.batches import Tensor, placement, sample, tensor
from export.steps import DEVICE

PRECISION = torch.float16 if DEVICE.type == "cuda" else torch.float32
_PLACES, _TEMPLATE = tensor(lattice(ARCFACE_SIDE, ARCFACE_SIDE)), tensor(ARCFACE_TEMPLATE)
# As far as MobileFaceNet uses them.
_OPERATORS: dict[str, Any] = {
    "Add": torch.add,
    "Cast": lambda values, to: values.float(),
    "Conv": lambda *given, strides, pads, group, kernel_shape: functional.conv2d(
        *given, stride=strides, padding=pads[:2], groups=group
    ),
    "Flatten": lambda maps: maps.flatten(1),
    "Gemm": lambda *given, transB: functional.linear(*given),
    "Mul": torch.mul,
    "PRelu": lambda maps, slopes: functional.prelu(maps, slopes.flatten()),
}


class Teacher:
    """An ONNX file run in torch, so that it can label new faces on the GPU during training."""

    def __init__(self, path: Path) -> None:
        graph = onnx.load(path).graph
        constants = {item.name: tensor(onnx.numpy_helper.to_array(item)) for item in graph.initializer}
        self.input, self.nodes = graph.input[0].name, []
        for node in graph.node:
            settings = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
            operator, inputs = _OPERATORS[node.op_type], list(node.input)
            if all(name in constants for name in inputs):
                constants[node.output[0]] = operator(*(constants[name] for name in inputs), **settings)
            else:
                self.nodes.append((operator, inputs, settings, node.output[0]))
        self.constants = {name: _laid_out(values) for name, values in constants.items()}

    def __call__(self, crops: Tensor, landmarks: Tensor, *, mirrored: bool = False) -> Tensor:
        """The teacher takes ArcFace's picture from -1 to 1. It is shown grey, like the student."""
        a, b = placement(landmarks, _TEMPLATE)
        grey = sample(crops, a * _PLACES + b, "bicubic").clip(0, 255) / 127.5 - 1
        grey = grey.flip(2) if mirrored else grey
        return self.run(_laid_out(grey[:, None].expand(-1, 3, -1, -1))).float()

    def run(self, pictures: Tensor) -> Tensor:
        values = {self.input: pictures, **self.constants}
        for operator, inputs, settings, output in self.nodes:
            values[output] = operator(*(values[name] for name in inputs), **settings)
        return values[output]


def _laid_out(values: Tensor) -> Tensor:
    values = values.to(PRECISION)
    return values.contiguous(memory_format=torch.channels_last) if values.ndim == 4 else values
