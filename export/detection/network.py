"""Differentiable forms of the filters and of a kernel expansion, and their optimiser."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from edgeface.common.arrays import Floats
from edgeface.detection.features import KNEE, ChromaFilters, Layer, float_layer
from edgeface.detection.terms import Linear
from edgeface.kernels.expansion import Expansion, Kernel
from export.muon import Muon
from export.steps import DEVICE, captured

Tensor = Any
Module: Any = torch.nn.Module
Schedule = Callable[[float], Iterable[float]]  # the share that is done -> the share before each further step

CHROMA_UNIT = 32.0  # filters see chroma in these units, which is folded into them afterwards
FILTER_RATE, OTHER_RATE = 0.005, 0.0016
DECAY = 0.7  # the rates fall by this power of the share of the time that has passed
WARM_UP = 200  # steps
SAVED_EVERY = 20  # seconds


def as_bytes(grey: Floats, chroma: Floats) -> tuple[NDArray[np.uint8], NDArray[np.int8]]:
    return np.rint(grey).clip(0, 255).astype(np.uint8), np.rint(chroma).clip(-128, 127).astype(np.int8)


def planes(grey: Any, chroma: Any) -> tuple[Tensor, Tensor]:
    """Grey levels (n, height, width) and centred chroma (n, height, width, 2), as the filters see them."""
    luma = torch.log1p(torch.as_tensor(grey)[..., None] / KNEE)
    return luma.permute(0, 3, 1, 2), (torch.as_tensor(chroma) / CHROMA_UNIT).permute(0, 3, 1, 2)


class Filters(Module):  # type: ignore[misc]
    """A batch-normalised, rectified bank.

    With `paired`, the second half mirrors the first. `colour` is the size, stride and padding of filters on
    the chroma planes, whose responses are added.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        shape: tuple[int, int, int] = (3, 1, 1),
        colour: tuple[int, int, int] | None = None,
        paired: bool = False,
    ) -> None:
        super().__init__()
        self.shape, self.colour, self.paired = shape, colour, paired
        free = outputs // 2 if paired else outputs
        self.bank = torch.nn.Parameter(
            torch.randn(free, inputs, shape[0], shape[0]) / (shape[0] * inputs**0.5)
        )
        self.chroma_weights: Tensor = colour and torch.nn.Parameter(
            0.05 * torch.randn(free, 2, colour[0], colour[0])
        )
        self.gain, self.shift = torch.nn.Parameter(torch.ones(free)), torch.nn.Parameter(torch.zeros(free))
        self.loaded: Any = None  # lengths and biases of filters that wait for `_calibrate`
        self.register_buffer("mean", torch.zeros(outputs))
        self.register_buffer("variance", torch.ones(outputs))

    def _both(self, values: Tensor) -> Tensor:
        return values.repeat(2) if self.paired else values

    def _filters(self) -> Tensor:
        bank = self.bank
        if bank.shape[1] == 1:  # on logarithms, filters that sum to zero ignore exposure
            bank = bank - bank.mean(dim=(2, 3), keepdim=True)
        return torch.cat([bank, bank.flip(3).roll(bank.shape[1] // 2, 1)]) if self.paired else bank

    def _chroma_filters(self) -> Tensor:
        return (
            torch.cat([self.chroma_weights, self.chroma_weights.flip(3)])
            if self.paired
            else self.chroma_weights
        )

    def load(self, layer: Layer, inputs: Tensor, outputs: Tensor) -> None:
        """Take over some of a stored layer's filters and input channels.

        Further filters keep their random start. The next batch, in evaluation mode, completes the loading.
        """
        layer = float_layer(layer)
        bank = torch.from_numpy(layer.filters)[outputs][:, inputs]
        lengths = bank.flatten(1).norm(dim=1).clamp(1e-6)[:, None, None, None]
        self.bank.data[: len(outputs)] = bank / lengths
        if layer.chroma:
            self.chroma_weights.data[: len(outputs)] = (
                CHROMA_UNIT * torch.from_numpy(layer.chroma.filters)[outputs] / lengths
            )
        self.loaded = lengths.flatten(), torch.from_numpy(layer.bias)[outputs]

    def _calibrate(self, maps: Tensor) -> None:
        """Set the normalisation so that, with this batch's moments, it gives the loaded layer's results."""
        (lengths, bias), self.loaded = self.loaded, None
        self.variance, self.mean = (
            self._both(moment.reshape(1 + self.paired, -1).mean(0))
            for moment in torch.var_mean(maps, (0, 2, 3))
        )
        self.gain.data[: len(bias)] = lengths * (self.variance[: len(bias)] + 1e-5).sqrt()
        self.shift.data[: len(bias)] = bias + lengths * self.mean[: len(bias)]

    def forward(self, maps: Tensor, chroma: Tensor) -> Tensor:
        bank = self._filters().contiguous(memory_format=torch.channels_last)
        maps = functional.conv2d(maps, bank, None, *self.shape[1:])
        maps = maps.contiguous(memory_format=torch.channels_last)
        if self.colour:
            maps = maps + functional.conv2d(chroma, self._chroma_filters(), None, *self.colour[1:])
        if self.loaded:
            self._calibrate(maps.detach())
        gain, shift = self._both(self.gain), self._both(self.shift)
        return functional.batch_norm(maps, self.mean, self.variance, gain, shift, self.training, 0.02).relu_()

    def layer(self, overhang: int = 0) -> Layer:
        """Fold the normalisation in, and round the filters to float16."""
        with torch.no_grad():
            mean, variance = (
                self._both(moment.reshape(2, -1).mean(0)) if self.paired else moment
                for moment in (self.mean, self.variance)
            )
            gain = self._both(self.gain) / (variance + 1e-5).sqrt()

            def scaled(bank: Tensor) -> Any:
                return (bank * gain[:, None, None, None]).half().float().numpy()

            chroma_filters = (
                ChromaFilters(scaled(self._chroma_filters() / CHROMA_UNIT), *self.colour[1:])
                if self.colour
                else None
            )
            bias = (self._both(self.shift) - gain * mean).numpy()
            return Layer(scaled(self._filters()), bias, *self.shape[1:], overhang, chroma_filters)


class Kernels(Module):  # type: ignore[misc]
    """RBF expansions side by side: (n, inputs) or (machines, n, inputs) -> (machines, n, outputs)."""

    def __init__(
        self, machines: int, inputs: int, vectors: int, outputs: int, gamma: float, gain: float
    ) -> None:
        super().__init__()
        self.gamma, self.gain = gamma, gain
        self.vectors = torch.nn.Parameter(0.6 * torch.randn(machines, inputs, vectors))
        self.weights = torch.nn.Parameter(torch.randn(machines, vectors, outputs) / vectors**0.5)
        self.bias = torch.nn.Parameter(torch.zeros(machines, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        lengths = x.square().sum(-1, keepdim=True) + self.vectors.square().sum(1, keepdim=True)
        values = torch.exp(x @ (2 * self.gamma * self.vectors) - self.gamma * lengths)
        return values @ self._weights() + self.bias

    def _weights(self) -> Tensor:
        return self.gain * (self.weights - self.weights.mean(1, keepdim=True))

    def load(self, expansion: Expansion) -> None:
        """Into the one machine."""
        parts = expansion.vectors.T, expansion.weights / self.gain, expansion.bias
        for own, stored in zip((self.vectors, self.weights, self.bias), parts, strict=True):
            own.data[0] = torch.tensor(stored)

    def expansions(self) -> tuple[Expansion, ...]:
        parts = (part.detach().numpy() for part in (self.vectors.mT, self._weights(), self.bias[:, 0]))
        return tuple(Expansion(Kernel("rbf", self.gamma), *arrays) for arrays in zip(*parts, strict=True))


def read_out(head: Module) -> Linear:
    return Linear(head.weight.detach().numpy().T, head.bias.detach().numpy())


def tune(
    network: Module,
    losses: Sequence[Callable[[], Tensor]],
    between: Callable[[], None],
    schedule: Schedule,
    saved: Path,
    held: int = 0,
) -> None:
    """Descend on each of `losses` in turn, resuming from `saved`. Filters move by Muon, the rest by Adam.

    For the first `held` steps the filters stand still, so that new read-outs do not spoil them.
    """
    done = resume(network, saved)
    network.to(DEVICE).train()
    filter_rate, other_rate, mean = (torch.zeros((), device=DEVICE) for _ in range(3))
    muon = Muon(module.bank for module in network.modules() if isinstance(module, Filters))
    others = [parameter for name, parameter in network.named_parameters() if not name.endswith("bank")]
    adam = torch.optim.AdamW(others, other_rate, (0.9, 0.99), fused=True, capturable=DEVICE.type == "cuda")

    def descend(loss_of: Callable[[], Tensor]) -> None:
        (loss := loss_of()).backward()
        muon.step(filter_rate)
        adam.step()
        adam.zero_grad()
        mean.lerp_(loss.detach(), 0.002)

    def save(done: float) -> None:
        torch.save((network.state_dict(), done), saved.with_suffix(".part"))
        saved.with_suffix(".part").replace(saved)

    steps, last = cycle([captured(partial(descend, each)) for each in losses]), time.monotonic()
    for number, share in enumerate(schedule(done)):
        rate = min((number + 5) / WARM_UP, 1 - share**DECAY)
        filter_rate.fill_(FILTER_RATE * min(rate, max(number - held, 0) / WARM_UP))
        other_rate.fill_(OTHER_RATE * rate)
        next(steps)()
        between()
        if time.monotonic() > last + SAVED_EVERY:
            print(f"{saved.stem}: {share:.0%}, {number} steps, loss {mean.item():.4f}", flush=True)
            save(share)
            last = time.monotonic()
    network.cpu().eval()
    save(1)


def resume(network: Module, saved: Path) -> float:
    """Load a checkpoint, if there is one. Returns the share of its tuning that is done."""
    if not saved.exists():
        return 0
    weights, done = torch.load(saved, map_location="cpu")
    network.load_state_dict(weights)
    return float(done)
