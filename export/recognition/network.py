"""`learned.network` in torch, and its optimiser."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from edgeface.common.arrays import Floats
from edgeface.recognition.learned.network import Layer, Network, Window, standardise
from export.muon import Muon
from export.recognition.batches import Tensor
from export.steps import DEVICE

Shape = tuple[int, int]  # a layer's channels and stride
ADAM_RATE = 0.003


class TorchNetwork:
    """The layers, each with batch normalisation. The first has 5x5 filters and the others 3x3."""

    def __init__(self, shapes: Sequence[Shape], window: Window, outputs: int) -> None:
        self.window, self.convolutions, self.norms = window, nn.ModuleList(), nn.ModuleList()
        inputs, height, width = 1, window.height, window.width
        for index, (channels, stride) in enumerate(shapes):
            size = 3 if index else 5
            self.convolutions.append(nn.Conv2d(inputs, channels, size, stride, size // 2, bias=False))
            self.norms.append(nn.BatchNorm2d(channels, momentum=0.03))
            nn.init.constant_(self.norms[-1].weight, 0.5 if stride == 1 else 1.0)
            inputs, height, width = channels, -(-height // stride), -(-width // stride)
        self.readout = nn.Linear(inputs * height * width, outputs, bias=False)
        self.last = nn.BatchNorm1d(outputs, momentum=0.03)
        parts = {name: getattr(self, name) for name in ("convolutions", "norms", "readout", "last")}
        self.modules = nn.ModuleDict(parts).to(DEVICE, memory_format=torch.channels_last)

    def __call__(self, faces: Tensor) -> Tensor:
        """From grey levels (n, height, width) to (n, outputs)."""
        maps: Tensor = standardise(faces, self.window)
        with torch.autocast(DEVICE.type, torch.bfloat16, DEVICE.type == "cuda", cache_enabled=False):
            outputs = self.readout(self.feature_maps(maps[..., None].permute(0, 3, 1, 2)))
        return self.last(outputs.float())

    def feature_maps(self, maps: Tensor) -> Tensor:
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            new = norm(convolution(maps).contiguous(memory_format=torch.channels_last))
            maps = (new.add_(maps) if convolution.stride == (1, 1) else new).relu_()
        return maps.flatten(1)

    def network(self) -> Network:
        """Fold the normalisation in."""
        layers = []
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            gain, bias = _folded(norm)
            filters = convolution.weight * gain[:, None, None, None]
            layers.append(Layer(_array(filters), _array(bias), convolution.stride[0]))
        gain, bias = _folded(self.last)
        return Network(tuple(layers), _array(self.readout.weight.T * gain), _array(bias))


def _array(values: Tensor) -> Floats:
    return np.ascontiguousarray(values.detach().cpu())


def _folded(norm: Any) -> tuple[Tensor, Tensor]:
    gain = norm.weight / (norm.running_var + norm.eps).sqrt()
    return gain, norm.bias - gain * norm.running_mean


class Optimiser:
    """Filters move by Muon, and everything else by AdamW."""

    def __init__(self, network: TorchNetwork, rate: float, others: Iterable[Tensor] = ()) -> None:
        self.rate, self.adam_rate = rate, torch.zeros((), device=DEVICE)
        self.muon = Muon(layer.weight for layer in (*network.convolutions, network.readout))
        parameters = [*network.norms.parameters(), *network.last.parameters(), *others]
        self.adam = torch.optim.AdamW(
            parameters, self.adam_rate, weight_decay=0.02, fused=True, capturable=DEVICE.type == "cuda"
        )

    def schedule(self, progress: float) -> None:
        """The learning rate warms up briefly, then falls to nothing as `progress` reaches 1."""
        self.adam_rate.fill_(ADAM_RATE * min(1.0, 0.05 + 60 * progress) * (1 - progress))

    def step(self, loss: Tensor) -> None:
        loss.backward()
        self.muon.step(self.adam_rate * (self.rate / ADAM_RATE))
        self.adam.step()
        self.adam.zero_grad()
