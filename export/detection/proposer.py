"""Tune the proposer's filters through a reduced set, which scores every cell."""

import random
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from edgeface.detection.exposure import Exposure
from edgeface.detection.features import KNEE, filter_maps, float_layer
from edgeface.detection.one_pass import OnePassSearch, SampledSearch
from edgeface.detection.pyramid import Sizes
from edgeface.detection.scan import Scan, Stage
from edgeface.detection.windows import Grid, Shapes
from edgeface.training.filters import Filters as StoredFilters
from export.detection.augmentation import FaceSampler
from export.detection.mosaics import CHROMA_STRIDE, FIRST_CENTRE, RANGES, Batch, draw_batch
from export.detection.network import (
    Filters,
    Kernels,
    Module,
    Schedule,
    Tensor,
    as_bytes,
    planes,
    read_out,
    tune,
)
from export.detection.proposals import Mistakes
from export.detection.quantization import LOG_STEP
from export.detection.replay import BATCHING, ReplayBuffer

NOMINAL_STRIDES = 3.0  # a cell's face is this many strides high, until its placement says otherwise
DESCRIPTOR, VECTORS, GAMMA = 32, 32, 0.03
SIZES = Sizes(
    smallest_face=8.92,  # at 9, a 640x480 frame would need another column of cells in every map
    largest_face=220.0,
    max_enlargement=2.0,
    frame_filling=1.2,
    default_min_share=1 / 80,
    default_min_range=(17.0, 56.0),
    grown_face=11.0,
    thumbnail_min=(1 / 10, 12.0),
)
SHAPES = Shapes(aspect=0.76, overlap=0.5, most_roll=70.0)
EXPOSURE = Exposure(faint=48.0, least_mean=48.0, most_gain=4.5, noise=(2.5, 6.0), shares=(0.12, 0.2))
LEVEL_STEP, HANDOVER = 8, 0.9
HALVING = (3, 2, 1)
# The mosaics of a sample: how many, and their side. Large ones hold large faces, and small ones more borders.
MOSAICS = (12, 128), (5, 96), (1, 224)
STEPS = (0, 2), (0, 2), (1, 8), (0, 2), (0, 2), (2, 8)  # in turn: which of those, from how many samples


class ProposerNetwork(Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        group = torch.nn.ModuleList
        self.down = group(
            [
                group([Filters(1, 28, (6, 4, 1)), Filters(28, 32, HALVING, colour=HALVING), Filters(32, 32)]),
                group([Filters(32, 48, HALVING), Filters(48, 48)]),
                group([Filters(48, 64, HALVING), Filters(64, 64), Filters(64, 48)]),
            ]
        )
        self.up = group([Filters(32, DESCRIPTOR), Filters(48, DESCRIPTOR)])
        self.machine = Kernels(1, DESCRIPTOR, VECTORS, 1, GAMMA, gain=12)
        self.machine.bias.data -= 4
        self.placement = torch.nn.Linear(DESCRIPTOR, 4)
        self.placement.weight.data *= 0.1

    def forward(self, maps: Tensor, chroma: Tensor) -> list[Tensor]:
        """The descriptors (n, cells, d) at each stride, finest first."""
        levels = []
        for layers in self.down:
            for layer in layers:
                maps = layer(maps, chroma)
            levels.append(maps)
        described: list[Tensor] = []
        for layer, level in zip(self.up[::-1], levels[-2::-1], strict=True):
            maps = layer(level + functional.interpolate(maps, level.shape[2:]), chroma)
            described.insert(0, maps.permute(0, 2, 3, 1).flatten(1, 2))
        return described

    def load(self, start: StoredFilters, batch: Batch) -> None:
        """Take over stored filters. Of a wider first layer, those that the second uses most."""
        assert isinstance(start.search, OnePassSearch) and start.reduced_set and start.placement
        stored = [*chain(*start.search.down), *start.search.up]
        own = [*chain(*self.down), *self.up]
        levels = planes(batch.grey, batch.chroma)
        first = filter_maps([float_layer(stored[0])], levels[0].numpy(), None).std(axis=(0, 2, 3))
        use = first * np.linalg.norm(
            float_layer(stored[1]).filters.swapaxes(0, 1).reshape(len(first), -1), axis=1
        )
        kept, every = np.sort(np.argsort(-use)[: len(own[0].bank)]), slice(None)
        for number, (layer, loaded) in enumerate(zip(own, stored, strict=True)):
            layer.load(
                loaded, kept if number == 1 else every, kept if number == 0 else np.arange(len(loaded.bias))
            )
        self.machine.load(start.reduced_set)
        self.placement.weight.data[:] = torch.tensor(start.placement.weights.T)
        self.placement.bias.data[:] = torch.tensor(start.placement.bias)
        self.eval()(*levels)

    def scan(self, threshold: float) -> Scan:
        """With the tuned reduced set as its one stage, whose scores are log odds."""
        first = self.down[0][0]  # its overhang gives the last few rows and columns a cell too
        down = tuple(
            tuple(each.layer(each.shape[1] - 1 if each is first else 0) for each in group)
            for group in self.down
        )
        up = tuple(each.layer() for each in self.up)
        grids = tuple(Grid(s, FIRST_CENTRE, NOMINAL_STRIDES * s, heights) for s, heights in RANGES.items())
        search = SampledSearch(
            SIZES,
            SHAPES,
            KNEE,
            CHROMA_STRIDE,
            down,
            up,
            grids,
            LEVEL_STEP,
            LOG_STEP,
            HANDOVER,
            exposure=EXPOSURE,
        )
        return Scan(search, (Stage(self.machine.expansions()[0], threshold),), read_out(self.placement))

    def loss(self, grey: Tensor, chroma: Tensor, targets: Tensor) -> Tensor:
        """A quality focal loss on the scores, and the boxes' errors in face heights."""
        levels = self(*planes(grey, chroma))
        nominal = NOMINAL_STRIDES * torch.cat(
            [cells.new_full(cells.shape[1:2], stride) for cells, stride in zip(levels, RANGES, strict=True)]
        )
        descriptors = torch.cat(levels, 1)
        quality, scored, placed, x, y, height, roll = torch.as_tensor(targets).float().unbind(2)
        (right, down, growth, turn), height = self.placement(descriptors).unbind(2), height.clamp(1)
        errors = ((nominal * right - x).abs() + (nominal * down - y).abs()) / height
        errors = errors + (growth - torch.log(height / nominal)).abs()
        placing = (placed * (errors + 0.5 * (turn - roll).abs())).sum()
        target = quality * (0.6 + 0.4 * torch.exp(-2 * errors.detach()))
        odds = self.machine(descriptors.flatten(0, 1)).view_as(target)
        entropy = functional.binary_cross_entropy_with_logits(odds, target, reduction="none")
        scoring = (scored * entropy * (odds.sigmoid() - target).square()).sum()
        return (scoring + 0.35 * placing) * 40 / target.numel()


def tune_proposer(
    network: ProposerNetwork,
    places: FaceSampler,
    schedule: Schedule,
    saved: Path,
    mistakes: Mistakes | None = None,
) -> None:
    def draw(rng: random.Random) -> list[NDArray[Any]]:
        batches = (draw_batch(places, *mosaics, rng, mistakes) for mosaics in MOSAICS)
        return [part for *pixels, wanted in batches for part in (*as_bytes(*pixels), wanted.astype("f2"))]

    def loss(kind: int, count: int) -> Tensor:
        return network.loss(*buffer.batch(BATCHING * count, slice(3 * kind, 3 * kind + 3)))

    buffer, used = ReplayBuffer(draw), BATCHING * 8 / len(STEPS)  # a turn takes each kind from 8 samples
    with buffer.drawing():
        tune(network, [partial(loss, *each) for each in STEPS], partial(buffer.refill, used), schedule, saved)
