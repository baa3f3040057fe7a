"""Tune the proposer's filters through a reduced set, which scores every cell."""

import random
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import torch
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
from export.detection.network import Filters, Kernels, Module, Tensor, planes, read_out, tune
from export.detection.proposals import Mistakes
from export.detection.quantization import LOG_STEP

NOMINAL_STRIDES = 3.0  # a cell's face is this many strides high, until its placement says otherwise
DESCRIPTOR, VECTORS, GAMMA = 32, 32, 0.03
SIZES = Sizes(
    smallest_face=9.0,
    largest_face=220.0,
    max_enlargement=2.0,
    frame_filling=1.2,
    default_min_share=1 / 80,
    default_min_range=(18.0, 56.0),
    grown_face=12.0,
    thumbnail_min=(1 / 10, 12.0),
)
SHAPES = Shapes(aspect=0.76, overlap=0.45, most_roll=70.0)
EXPOSURE = Exposure(faint=48.0, least_mean=48.0, most_gain=4.5, noise=(2.5, 6.0), shares=(0.12, 0.2))
LEVEL_STEP, HANDOVER = 8, 0.9
HALVING = (3, 2, 1)
# Mosaics in a step, and their side. The large ones hold large faces, and the small ones more borders.
BATCHES = [(24, 128), (24, 128), (40, 96), (24, 128), (24, 128), (8, 224)]
ECHO = 120  # Drawing a batch costs as much as learning from it, so each is used again after so many steps.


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
        """The descriptors (cells, d) at each stride, finest first."""
        levels = []
        for layers in self.down:
            for layer in layers:
                maps = layer(maps, chroma)
            levels.append(maps)
        described: list[Tensor] = []
        for layer, level in zip(self.up[::-1], levels[-2::-1], strict=True):
            maps = layer(level + functional.interpolate(maps, level.shape[2:]), chroma)
            described.insert(0, maps.permute(0, 2, 3, 1).flatten(0, 2))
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

    def loss(self, batch: Batch) -> Tensor:
        """A quality focal loss on the scores, and the boxes' errors in face heights."""
        levels = self(*planes(batch.grey, batch.chroma))
        strides = torch.cat([torch.full((len(cells),), s) for cells, s in zip(levels, RANGES, strict=True)])
        descriptors, wanted = torch.cat(levels), torch.from_numpy(batch.wanted)
        rows = wanted[:, 2].nonzero()[:, 0]
        moves, boxes, nominal = (
            self.placement(descriptors[rows]),
            wanted[rows],
            NOMINAL_STRIDES * strides[rows],
        )
        errors = (nominal[:, None] * moves[:, :2] - boxes[:, 3:5]).abs().sum(1) / boxes[:, 5]
        errors = errors + (moves[:, 2] - torch.log(boxes[:, 5] / nominal)).abs()
        placing = (boxes[:, 2] * (errors + 0.5 * (moves[:, 3] - boxes[:, 6]).abs())).sum()
        target = wanted[:, 0].clone()
        target[rows] *= 0.6 + 0.4 * torch.exp(-2 * errors.detach())
        odds = self.machine(descriptors)[0, :, 0]
        entropy = functional.binary_cross_entropy_with_logits(odds, target, reduction="none")
        scoring = (wanted[:, 1] * entropy * (odds.sigmoid() - target).square()).sum()
        return (scoring + 0.35 * placing) / 200


def tune_proposer(
    network: ProposerNetwork,
    places: FaceSampler,
    steps: int,
    pace: float,
    saved: Path,
    mistakes: Mistakes | None = None,
) -> None:

    @lru_cache(ECHO)
    def batch(number: int) -> Batch:
        rng = random.Random(f"{saved.stem} {number}")
        return draw_batch(places, *BATCHES[number % len(BATCHES)], rng, mistakes)

    def loss_at(step: int) -> Tensor:
        return network.loss(batch(step // (2 * ECHO) * ECHO + step % ECHO))

    tune(network, loss_at, steps, pace, saved)
