"""Tune the proposer's filters through a reduced set, which scores every cell."""

import random
from pathlib import Path

import torch
from torch.nn import functional

from edgeface.detection.features import KNEE
from edgeface.detection.one_pass import OnePassSearch
from edgeface.detection.pyramid import Sizes
from edgeface.detection.scan import Scan, Stage
from edgeface.detection.windows import Grid, Shapes
from export.detection.augmentation import Places
from export.detection.mosaics import CHROMA_STRIDE, FIRST_CENTRE, RANGES, Batch, draw_batch
from export.detection.network import Filters, Kernels, Module, Start, Tensor, planes, read_out, tune
from export.detection.proposals import Mistakes

NOMINAL_STRIDES = 3.0  # a cell's face is this many strides high, until its placement says otherwise
DESCRIPTOR, VECTORS, GAMMA = 32, 32, 0.03
SIZES = Sizes(
    smallest_face=12.0,
    largest_face=220.0,
    max_enlargement=2.0,
    frame_filling=1.2,
    default_min_share=1 / 80,
    default_min_range=(18.0, 56.0),
)
SHAPES = Shapes(aspect=0.76, overlap=0.4, most_roll=70.0)
LEVEL_STEP = 8
HALVING = (3, 2, 1)
# Mosaics in a step, and their side. The large ones hold large faces, and the small ones more borders.
BATCHES = [(24, 128), (24, 128), (40, 96), (24, 128), (24, 128), (8, 224)]


class ProposerNetwork(Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        group = torch.nn.ModuleList
        self.down = group(
            [
                group([Filters(1, 32, (6, 4, 1)), Filters(32, 32, HALVING, colour=HALVING), Filters(32, 32)]),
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

    def scan(self, threshold: float) -> Scan:
        """With the tuned reduced set as its one stage, whose scores are log odds."""
        first = self.down[0][0]  # its overhang gives the last few rows and columns a cell too
        down = tuple(
            tuple(each.layer(each.shape[1] - 1 if each is first else 0) for each in group)
            for group in self.down
        )
        up = tuple(each.layer() for each in self.up)
        grids = tuple(Grid(s, FIRST_CENTRE, NOMINAL_STRIDES * s, heights) for s, heights in RANGES.items())
        search = OnePassSearch(SIZES, SHAPES, KNEE, CHROMA_STRIDE, down, up, grids, LEVEL_STEP)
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
    places: Places, steps: int, saved: Path, start: Start | None = None, mistakes: Mistakes | None = None
) -> ProposerNetwork:
    torch.manual_seed(0)
    network = ProposerNetwork()

    def loss_at(step: int) -> Tensor:
        rng = random.Random(f"{saved.stem} {step}")
        return network.loss(draw_batch(places, *BATCHES[step % len(BATCHES)], rng, mistakes))

    tune(network, loss_at, steps, saved, start)
    return network
