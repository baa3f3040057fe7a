"""Tune the verifier's filters through a differentiable fused machine, on the proposer's own boxes."""

import math
import random
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from edgeface.common.arrays import Floats
from edgeface.detection.features import KNEE, FilterBank
from edgeface.detection.patches import SampledPatches
from edgeface.detection.terms import Linear
from edgeface.detection.verifier import MIRRORED_POSE, MIRRORED_SIGNS, POSE, Verifier
from edgeface.kernels.evidence import FusedMachine
from export.detection.augmentation import FaceSampler, blur, cover, log_uniform, relight, visible, warp
from export.detection.corpus import HEIGHT, LANDMARKS, PITCH, QUALITY, ROLL, WIDTH, YAW, Photo, X, Y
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
from export.detection.proposals import FACE, PHOTO, PLACE, SCORE, shares
from export.detection.proposer import SHAPES
from export.detection.replay import BATCHING, ReplayBuffer, shared
from export.steps import DEVICE

SIZE, CONTEXT = 41, 1.55
CHROMA = np.s_[2:-2:2, 2:-2:2]  # the pixels on which the first layer's filters are centred
DESCRIPTOR, VIEWS = 128, 10
# In a sample: faces anywhere near their box, proposed faces, and false proposals.
FRESH, FOUND, FALSE = 22, 42, 64
POSE_WEIGHTS = [0.5, 0.3] + [0.15] * (POSE - 2)  # of pitch, roll and landmarks in the loss
LEAST_DETAIL = 11  # pixels of a face's height
FLOORS = 0.08, 0.012  # added to the errors by which proposed faces, and false proposals, are drawn
HELD_STEPS = 400  # in which the read-outs catch up with loaded filters
REPORTED_EVERY = 200  # steps


def hard_examples(rows: NDArray[np.intp], shares: Floats, errors: Floats, floor: float) -> Iterator[int]:
    """Draws rows more often the worse they were last judged, so that easy ones cost little time."""
    rng = np.random.default_rng()
    while True:
        weights = shares[rows] * (np.minimum(errors[rows], 0.3) + floor).astype(float)
        yield from rng.choice(rows, 10_000, p=weights / weights.sum()).tolist()


def draw_patch(
    photo: Photo, face: Floats | None, place: list[float], jitter: float, rng: random.Random
) -> tuple[Floats, Floats, list[float]]:
    """Luma and chroma near a place (x, y, height, roll), and the quality, yaw, box and pose to learn."""
    x, y, height, roll = place
    x, y = x + rng.gauss(0, jitter * height), y + rng.gauss(0, jitter * height)
    height, roll = height * math.exp(rng.gauss(0, 1.3 * jitter)), roll + rng.gauss(0, 2 * jitter)
    axis = height * complex(math.cos(roll), math.sin(roll))  # a face height along the patch's rows
    fill = 0 if rng.random() < 0.6 else rng.choice([128, rng.randrange(256)])
    grid = _grid(x, y, axis * CONTEXT / SIZE, SIZE)
    chroma = warp(photo.chroma, grid, photo.luma.shape, (SIZE, SIZE), 128, smooth=rng.random() < 0.7)
    if (shrink := log_uniform(rng, LEAST_DETAIL, 40) / height) < 0.7 and rng.random() < 0.25:
        side = math.ceil(1.45 * CONTEXT * height * shrink)  # the same face, further from the camera
        fine = warp(
            photo.luma, _grid(x, y, 0.5 / shrink, 2 * side), photo.luma.shape, (2 * side,) * 2, fill, True
        )
        grid = _grid(side / 2, side / 2, shrink * axis * CONTEXT / SIZE, SIZE)
        luma = warp(cv2.resize(fine, (side, side)), grid, (side, side), (SIZE, SIZE), fill)
    else:
        luma = warp(photo.luma, grid, photo.luma.shape, (SIZE, SIZE), fill)
    wanted = [0.0, math.nan, 0, 0, 0, 0, *[math.nan] * POSE]
    if face is not None:
        label = face.tolist()
        xs, ys = [label[X], *label[LANDMARKS][::2]], [label[Y], *label[LANDMARKS][1::2]]
        shift, *points = ((point - complex(x, y)) / axis for point in map(complex, xs, ys))
        sizes = [math.log(label[n] / height) for n in (WIDTH, HEIGHT)]
        landmarks = [part for point in points for part in (point.real, point.imag)]
        pose = [
            math.radians(label[PITCH]),
            label[ROLL] - roll + 0 * landmarks[0],
            *landmarks,
        ]  # NaN if unknown
        wanted = [label[QUALITY], label[YAW], shift.real, shift.imag, *sizes, *pose]
    if face is None or face[QUALITY] > 0.85:  # what is doubtful already would turn into nothing
        if rng.random() < 0.2:
            centre = [SIZE * (0.5 + offset / CONTEXT) for offset in wanted[2:4]]
            cover(luma, chroma, centre[0], centre[1], SIZE / CONTEXT * math.exp(wanted[5]), 0, rng)
        if rng.random() < 0.07:
            _cut_off(luma, chroma, fill, rng)
        if height > 2 * LEAST_DETAIL and rng.random() < 0.2:
            luma = blur(luma, log_uniform(rng, 0.6, 2.5), rng)
    grey, colour = relight(luma, chroma, rng)
    if face is not None and not visible(grey, SIZE / 2, SIZE / 2, SIZE / CONTEXT):
        grey, colour = luma.astype(np.float32), chroma - np.float32(128)
    return grey, colour[CHROMA], wanted


def _grid(x: float, y: float, step: complex, size: int) -> Any:
    """For `warp`: a square of `size` steps around a point."""
    a, b = step.real, step.imag
    return (a, -b, x - (a - b) * size / 2), (b, a, y - (a + b) * size / 2)


def _cut_off(luma: NDArray[np.uint8], chroma: NDArray[np.uint8], fill: int, rng: random.Random) -> None:
    """Put a picture's border through one side."""
    turns, share = rng.randrange(4), rng.uniform(0.15, 0.45)
    for plane, level in (luma, fill), (chroma, 128):
        np.rot90(plane, turns)[: round(share * len(plane))] = level


class VerifierNetwork(Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(
            [
                Filters(1, 16, (5, 2, 0), paired=True),
                Filters(16, 32, (3, 2, 0), colour=(3, 2, 0), paired=True),
                Filters(32, 32, paired=True),
                Filters(32, 64, (3, 2, 1), paired=True),
                Filters(64, 64, paired=True),
                Filters(64, 64, (3, 1, 0), paired=True),
                Filters(64, DESCRIPTOR, (3, 1, 0), paired=True),
            ]
        )
        self.side = torch.nn.Linear(DESCRIPTOR // 2, 1, bias=False)
        self.projections = Kernels(VIEWS, DESCRIPTOR, 32, 24, gamma=0.01, gain=4)
        self.classifiers = Kernels(VIEWS, 24, 32, VIEWS + 1, gamma=0.03, gain=2)
        self.yaw, self.correction = torch.nn.Linear(VIEWS + 1, 1), torch.nn.Linear(DESCRIPTOR, 4)
        self.pose = torch.nn.Linear(DESCRIPTOR, POSE)
        self.correction.weight.data *= 0.01
        self.correction.bias.data[:] = torch.tensor([0, 0, math.log(SHAPES.aspect), 0])  # the proposal's box
        self.pose.weight.data *= 0.1
        mirroring = torch.from_numpy(np.eye(POSE, dtype=np.float32)[:, MIRRORED_POSE] * MIRRORED_SIGNS)
        self.register_buffer("mirroring", mirroring, persistent=False)
        self.register_buffer("pose_weights", torch.tensor(POSE_WEIGHTS), persistent=False)

    def load(self, start: FilterBank, grey: Floats, chroma: Floats) -> None:
        """Take over stored filters, with a batch of patches. The read-outs are then learned again."""
        for layer, loaded in zip(self.layers, start.layers, strict=True):
            layer.load(loaded, slice(None), np.arange(len(loaded.bias) // 2))
        self.eval()(*planes(grey, chroma))

    def forward(self, maps: Tensor, chroma: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The rough yaw (n,) in right angles, its sign, the oriented descriptors, and the evidence."""
        for layer in self.layers:
            maps = layer(maps, chroma)
        first, second = maps.flatten(1).chunk(2, 1)
        rough = 0.3 * self.side(first - second)
        oriented = torch.where(rough < 0, torch.cat([second, first], 1), maps.flatten(1))
        return (
            rough[:, 0],
            1 - 2.0 * (rough[:, 0] < 0),
            oriented,
            self.classifiers(self.projections(oriented)).sum(0),
        )

    def verifier(self) -> Verifier:
        """With the differentiable machine, and scores that leave out the scan's."""
        side = 27 * self.side.weight.detach().numpy().T
        odds = np.zeros((VIEWS + 2, 1), np.float32)
        odds[VIEWS] = -1
        yaw = read_out(self.yaw)
        return Verifier(
            SampledPatches(SIZE, CONTEXT, chroma_margin=2),
            FilterBank(tuple(each.layer() for each in self.layers), KNEE),
            Linear(np.vstack([side, -side]), np.zeros(1, np.float32)),
            FusedMachine(self.projections.expansions(), self.classifiers.expansions()),
            Linear(odds, np.zeros(1, np.float32)),
            Linear(np.vstack([9 * yaw.weights, [[0]]]), 9 * yaw.bias),
            read_out(self.correction),
            pose=read_out(self.pose),
        )

    def loss(self, grey: Tensor, chroma: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Also returns how far each score is from its target."""
        wanted = torch.as_tensor(targets)
        rough, sign, oriented, evidence = self(*planes(grey, chroma))
        quality, yaw, odds = wanted[:, 0], wanted[:, 1].nan_to_num() / 90, -evidence[:, VIEWS]
        scoring = functional.binary_cross_entropy_with_logits(odds, quality, reduction="none")
        moves = torch.cat([sign[:, None] * wanted[:, 2:3], wanted[:, 3:6]], 1)
        placing = quality * (self.correction(oriented) - moves).abs().sum(1)
        views = (-((9 * sign * yaw)[:, None] - torch.arange(VIEWS, device=yaw.device)).square()).softmax(1)
        yawing = (rough - yaw).abs() + (0.1 * self.yaw(evidence)[:, 0] - sign * yaw).abs()
        yawing = yawing + 0.05 * functional.cross_entropy(evidence[:, :VIEWS], views, reduction="none")
        pose = self.pose(oriented)
        pose = torch.where(sign[:, None] < 0, pose @ self.mirroring, pose)
        posing = ((pose - wanted[:, 6:].nan_to_num()).abs() * wanted[:, 6:].isfinite()) @ self.pose_weights
        total = scoring + quality * (0.5 * placing + 0.5 * wanted[:, 1].isfinite() * yawing + posing)
        return total.mean(), (odds.sigmoid() - quality).abs().detach()


def draw_faces(
    places: FaceSampler, count: int, rng: random.Random
) -> list[tuple[Floats, Floats, list[float]]]:
    drawn = (places.face(rng) for _ in range(count))
    return [draw_patch(photo, face, face[[X, Y, HEIGHT, ROLL]].tolist(), 0.09, rng) for photo, face in drawn]


def stack(patches: list[tuple[Floats, Floats, list[float]]]) -> list[Floats]:
    return [np.array(part, np.float32) for part in zip(*patches, strict=True)]


def tune_verifier(
    network: VerifierNetwork, places: FaceSampler, proposals: Floats, schedule: Schedule, saved: Path
) -> None:
    """`proposals` refers to the photographs of `places`."""
    on_face, weights = proposals[:, FACE] >= 0, shares(places.photos, proposals)
    guess = np.abs(on_face - 1 / (1 + np.exp(-2 * proposals[:, SCORE])))
    errors = torch.tensor([*guess.tolist(), 0], device=DEVICE)  # the last is for faces that are no proposal
    reported = shared(np.zeros((), np.float32), len(errors))
    reported[:] = errors.cpu().numpy()
    samplers: dict[random.Random, list[Iterator[int]]] = {}  # each worker's own

    def draw(rng: random.Random) -> list[NDArray[Any]]:
        if rng not in samplers:
            kinds = zip((on_face, ~on_face), FLOORS, strict=True)
            samplers[rng] = [hard_examples(np.flatnonzero(k), weights, reported, floor) for k, floor in kinds]
        rows, patches = [*islice(samplers[rng][0], FOUND), *islice(samplers[rng][1], FALSE)], []
        for row in proposals[rows].tolist():
            photo = places.photos[int(row[PHOTO])]
            face = photo.faces[int(row[FACE])] if row[FACE] >= 0 else None
            patches.append(draw_patch(photo, face, row[PLACE], 0.04, rng))
        grey, chroma, targets = stack(patches + draw_faces(places, FRESH, rng))
        return [*as_bytes(grey, chroma), targets, np.array(rows + [len(proposals)] * FRESH)]

    def loss() -> Tensor:
        *batch, rows = buffer.batch(BATCHING)
        total, latest = network.loss(*batch)
        errors.scatter_(0, rows, errors[rows].lerp(latest, 0.5))
        return total

    def between() -> None:
        buffer.refill(BATCHING)
        if next(steps) % REPORTED_EVERY == 0:
            reported[:] = errors.cpu().numpy()

    buffer, steps = ReplayBuffer(draw), count()
    with buffer.drawing():
        tune(network, [loss], between, schedule, saved, HELD_STEPS)
