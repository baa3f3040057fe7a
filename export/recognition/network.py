"""`learned.network` in torch, and its optimiser."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import torch
from torch import nn
from torch.nn import functional

from edgeface.common.arrays import Floats
from edgeface.graphs.quantization import quantize_filters, step_for
from edgeface.recognition.learned.network import Layer, Network, Window, standardise
from export.muon import Muon

Tensor = Any
Shape = tuple[int, int]  # a layer's channels and stride
Function = TypeVar("Function", bound=Callable[..., Any])


def _no_grad(function: Function) -> Function:
    """torch's decorator, typed even where torch is not installed."""
    return cast(Function, torch.no_grad()(function))


class TorchNetwork:
    """The layers, each with batch normalisation. The first has 5x5 filters and the others 3x3.

    `frozen` layers take the place of the first shapes, and are not trained.
    """

    def __init__(
        self, shapes: Sequence[Shape], window: Window, outputs: int, frozen: Sequence[Layer] = ()
    ) -> None:
        self.window, self.frozen = window, tuple(frozen)
        self.convolutions, self.norms = nn.ModuleList(), nn.ModuleList()
        inputs, height, width = 1, window.height, window.width
        for index, (channels, stride) in enumerate(shapes):
            if index >= len(frozen):
                size = 3 if index else 5
                self.convolutions.append(nn.Conv2d(inputs, channels, size, stride, size // 2, bias=False))
                self.norms.append(nn.BatchNorm2d(channels, momentum=0.03))
                nn.init.constant_(self.norms[-1].weight, 0.5 if stride == 1 else 1.0)
            inputs, height, width = channels, -(-height // stride), -(-width // stride)
        self.readout = nn.Linear(inputs * height * width, outputs, bias=False)
        self.last = nn.BatchNorm1d(outputs, momentum=0.03)
        parts = {name: getattr(self, name) for name in ("convolutions", "norms", "readout", "last")}
        self.modules = nn.ModuleDict(parts).to(memory_format=torch.channels_last)

    def __call__(self, faces: Floats) -> Tensor:
        """From grey levels (n, height, width) to (n, outputs)."""
        return self.last(self.readout(self.feature_maps(faces)))

    def feature_maps(self, faces: Floats, depth: int | None = None) -> Tensor:
        """The last layer's maps, flattened; or the maps that trained layer number `depth` is given."""
        maps = torch.from_numpy(standardise(faces, self.window))[..., None].permute(0, 3, 1, 2)
        for layer in self.frozen:
            maps = _apply(layer, maps)
        for convolution, norm in zip(self.convolutions[:depth], self.norms[:depth], strict=True):
            new = norm(convolution(maps).contiguous(memory_format=torch.channels_last))
            maps = (new.add_(maps) if convolution.stride == (1, 1) else new).relu_()
        return maps.flatten(1) if depth is None else maps

    @_no_grad
    def load(self, start: Network, faces: Floats) -> None:
        """Take over the layers of `start`, and its readout if that fits. Further filters stay random."""
        for depth, layer in enumerate(start.layers[len(self.frozen) :]):
            given = self.feature_maps(faces, depth)
            _unfold(self.convolutions[depth], self.norms[depth], layer.filters, layer.bias, given)
        if start.weights.T.shape == self.readout.weight.shape:
            _unfold(self.readout, self.last, start.weights.T, start.bias, self.feature_maps(faces))

    @_no_grad
    def fit_readout(self, batches: Iterable[tuple[Floats, Tensor]]) -> None:
        """Ridge regression from the faces of `batches` to their targets."""
        pairs = [(self.feature_maps(faces), targets) for faces, targets in batches]
        maps, targets = (torch.cat(parts) for parts in zip(*pairs, strict=True))
        maps -= (mean := maps.mean(0))
        scatter = maps.T @ maps
        scatter.diagonal().add_(0.5 * scatter.diagonal().mean())
        weights = torch.linalg.solve(scatter, maps.T @ targets).T
        self.last.weight[:], self.last.bias[:] = (maps @ weights.T).std(0), targets.mean(0)
        self.readout.weight[:] = functional.normalize(weights)
        _set_statistics(self.last, self.readout(maps + mean))

    @_no_grad
    def network(self) -> Network:
        """Fold the normalisation in."""
        layers = list(self.frozen)
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            gain, bias = _folded(norm)
            filters = (convolution.weight * gain[:, None, None, None]).contiguous()
            layers.append(Layer(filters.numpy(), bias.numpy(), convolution.stride[0]))
        gain, bias = _folded(self.last)
        return Network(tuple(layers), (self.readout.weight.T * gain).contiguous().numpy(), bias.numpy())


def _unfold(linear: Any, norm: Any, weights: Floats, bias: Floats, given: Tensor) -> None:
    """Set a layer and its normalisation so that they answer `given` as these weights do."""
    count = len(bias)
    linear.weight[:count] = torch.from_numpy(weights)
    responses = linear(given).transpose(0, 1).flatten(1)[:count]
    spread, mean = responses.std(1), responses.mean(1) + torch.from_numpy(bias)
    norm.weight[:], norm.bias[:] = spread.median(), mean.median()
    norm.weight[:count], norm.bias[:count] = spread, mean
    linear.weight[:] = functional.normalize(linear.weight.flatten(1)).view_as(linear.weight)
    _set_statistics(norm, linear(given))


def _set_statistics(norm: Any, responses: Tensor) -> None:
    norm.running_var[:], norm.running_mean[:] = torch.var_mean(responses.transpose(0, 1).flatten(1), 1)


def _folded(norm: Any) -> tuple[Tensor, Tensor]:
    gain = norm.weight / (norm.running_var + norm.eps).sqrt()
    return gain, norm.bias - gain * norm.running_mean


def _apply(layer: Layer, maps: Tensor) -> Tensor:
    filters, bias = torch.from_numpy(layer.filters), torch.from_numpy(layer.bias)
    new = functional.conv2d(maps, filters, bias, layer.stride, filters.shape[-1] // 2)
    new = new.contiguous(memory_format=torch.channels_last)
    return (new.add_(maps) if layer.stride == 1 else new).relu_()


def to_int8(network: Network, window: Window, faces: Floats) -> Network:
    """With scales that suit these grey levels (n, height, width). The first layer would gain nothing."""
    maps, layers = torch.from_numpy(standardise(faces, window)[:, None]), list[Layer]()
    for layer in network.layers:
        before, maps = maps, _apply(layer, maps)
        filters, units = quantize_filters(layer.filters, step_for(before.numpy()), step_for(maps.numpy()))
        layers.append(replace(layer, filters=filters, units=units) if layers else layer)
    return replace(network, layers=tuple(layers))


class Optimiser:
    """Filters move by Muon, and everything else by AdamW."""

    def __init__(self, network: TorchNetwork, rate: float, others: Iterable[Tensor] = ()) -> None:
        self.rate = rate
        self.muon = Muon(layer.weight for layer in (*network.convolutions, network.readout))
        parameters = [*network.norms.parameters(), *network.last.parameters(), *others]
        self.adam = torch.optim.AdamW(parameters, weight_decay=0.02, fused=True)

    def step(self, loss: Tensor, progress: float) -> None:
        """The learning rate warms up briefly, then falls to nothing as `progress` reaches 1."""
        factor = min(1.0, 0.05 + 60 * progress) * (1 - progress)
        loss.backward()
        self.muon.step(self.rate * factor)
        self.adam.param_groups[0]["lr"] = 0.004 * factor
        self.adam.step()
        self.adam.zero_grad()
