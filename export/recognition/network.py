"""A differentiable twin of `learned.network`, and its optimiser."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from edgeface.common.arrays import Floats
from edgeface.graphs.integers import round_filters, step_for
from edgeface.recognition.learned.network import Layer, Network, Window, standardise
from export.muon import Muon

Tensor = Any
Shape = tuple[int, int]  # a layer's channels and stride
# Where the processor has them, they save a third of a step's time.
HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Twin:
    """The layers, each with batch normalisation. The first has 5x5 filters and the others 3x3."""

    def __init__(self, shapes: Sequence[Shape], window: Window, outputs: int, dropout: float = 0.0) -> None:
        self.window, self.dropout = window, dropout
        self.convolutions, self.norms = nn.ModuleList(), nn.ModuleList()
        inputs, height, width = 1, window.height, window.width
        for channels, stride in shapes:
            size = 3 if self.convolutions else 5
            self.convolutions.append(nn.Conv2d(inputs, channels, size, stride, size // 2, bias=False))
            self.norms.append(nn.BatchNorm2d(channels, momentum=0.03))
            nn.init.constant_(self.norms[-1].weight, 0.5 if stride == 1 else 1.0)
            inputs, height, width = channels, -(-height // stride), -(-width // stride)
        self.readout = nn.Linear(inputs * height * width, outputs, bias=False)
        self.last = nn.BatchNorm1d(outputs, momentum=0.03, affine=False)
        parts = {name: getattr(self, name) for name in ("convolutions", "norms", "readout", "last")}
        self.modules = nn.ModuleDict(parts).to(memory_format=torch.channels_last)

    def __call__(self, faces: Floats) -> Tensor:
        """From grey levels (n, height, width) to (n, outputs), each of mean 0 and variance 1."""
        maps = torch.from_numpy(standardise(faces, self.window))[..., None].permute(0, 3, 1, 2)
        with torch.autocast("cpu", enabled=self.last.training and HAS_BFLOAT16):
            for convolution, norm in zip(self.convolutions, self.norms, strict=True):
                new = norm(convolution(maps).contiguous(memory_format=torch.channels_last))
                maps = (new.add_(maps) if convolution.stride == (1, 1) else new).relu_()
        cells = maps.flatten(1).float()
        return self.last(self.readout(functional.dropout(cells, self.dropout, self.last.training)))

    def network(self) -> Network:
        """Fold the normalisation in."""
        layers = []
        with torch.no_grad():
            for convolution, norm in zip(self.convolutions, self.norms, strict=True):
                gain = norm.weight / (norm.running_var + norm.eps).sqrt()
                filters = (convolution.weight * gain[:, None, None, None]).contiguous()
                bias = norm.bias - gain * norm.running_mean
                layers.append(Layer(filters.numpy(), bias.numpy(), convolution.stride[0]))
            gain = (self.last.running_var + self.last.eps).rsqrt()
            weights, bias = self.readout.weight.T * gain, -gain * self.last.running_mean
        return Network(tuple(layers), weights.contiguous().numpy(), bias.numpy())


def in_whole_numbers(network: Network, window: Window, faces: Floats) -> Network:
    """With steps that suit these grey levels (n, height, width). The first layer would gain nothing."""
    maps, layers = standardise(faces, window)[:, None], list[Layer]()
    for layer in network.layers:
        tensors = map(torch.from_numpy, (maps, layer.filters, layer.bias))
        new = functional.conv2d(*tensors, layer.stride, layer.filters.shape[-1] // 2).numpy()
        before, maps = maps, np.maximum(new + maps if layer.stride == 1 else new, 0)
        filters, units = round_filters(layer.filters, step_for(before), step_for(maps))
        layers.append(replace(layer, filters=filters, units=units) if layers else layer)
    return replace(network, layers=tuple(layers))


class Optimiser:
    """Filters move by Muon, and everything else by AdamW."""

    def __init__(self, twin: Twin, rate: float, others: Iterable[Tensor]) -> None:
        self.rate = rate
        self.muon = Muon(layer.weight for layer in (*twin.convolutions, twin.readout))
        self.adam = torch.optim.AdamW([*twin.norms.parameters(), *others], weight_decay=0.02, fused=True)

    def step(self, loss: Tensor, progress: float) -> None:
        """The pace rises briefly, then falls to nothing as `progress` reaches 1."""
        pace = min(1.0, 0.05 + 60 * progress) * (1 - progress)
        loss.backward()
        with torch.autocast("cpu", enabled=HAS_BFLOAT16):
            self.muon.step(self.rate * pace)
        self.adam.param_groups[0]["lr"] = 0.004 * pace
        self.adam.step()
        self.adam.zero_grad()
