"""Tune the verifier's filters through a twin of the fused machine, on the proposer's own boxes."""

import math
import random
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from edgeface.common.arrays import Floats
from edgeface.detection.features import KNEE, FilterBank
from edgeface.detection.patches import UprightPatches
from edgeface.detection.terms import Linear
from edgeface.detection.verifier import Verifier
from edgeface.kernels.evidence import FusedMachine
from export.detection.augmentation import Places, cover, log_uniform, relight, warp
from export.detection.corpus import HEIGHT, QUALITY, ROLL, WIDTH, YAW, Photo, X, Y
from export.detection.network import Filters, Kernels, Module, Start, Tensor, planes, read_out, tune
from export.detection.proposals import FACE, PHOTO, PLACE, SCORE

SIZE, CHROMA_SIZE, CONTEXT = 41, 11, 1.55
DESCRIPTOR, VIEWS = 96, 10
FRESH, FOUND, FALSE = (
    24,
    40,
    64,
)  # in a step: faces anywhere near their box, proposed faces, and false proposals
LEAST_DETAIL = 11  # pixels of a face's height


class Urn:
    """Draws rows more often the worse they were last judged, so that easy ones cost little time."""

    def __init__(self, rows: Floats, floor: float, errors: Floats) -> None:
        self.rows, self.floor, self.errors = rows, floor, errors
        self.rng = np.random.default_rng(0)
        self.drawn = self.waiting = np.zeros(0, np.intp)

    def draw(self, count: int) -> Floats:
        if len(self.waiting) < count:
            weights = np.minimum(self.errors, 0.3) + self.floor
            self.waiting = self.rng.choice(len(weights), 100 * count, p=weights / weights.sum())
        self.drawn, self.waiting = self.waiting[:count], self.waiting[count:]
        return self.rows[self.drawn]

    def report(self, errors: Floats) -> None:
        """Take the errors of the last draw."""
        self.errors[self.drawn] = 0.3 * self.errors[self.drawn] + 0.7 * errors


def draw_patch(
    photo: Photo, face: Floats | None, place: list[float], jitter: float, rng: random.Random
) -> tuple[Floats, Floats, list[float]]:
    """Luma and chroma near a place (x, y, height, roll), and the quality, yaw and box correction to learn."""
    x, y, height, roll = place
    x, y = x + rng.gauss(0, jitter * height), y + rng.gauss(0, jitter * height)
    height, roll = height * math.exp(rng.gauss(0, 1.3 * jitter)), roll + rng.gauss(0, 2 * jitter)
    cos, sin, side = math.cos(roll), math.sin(roll), CONTEXT * height

    def grid(size: int) -> Any:
        a, b = side / size * cos, side / size * sin
        return (a, -b, x - (a - b) * size / 2), (b, a, y - (a + b) * size / 2)

    coarse = log_uniform(rng, LEAST_DETAIL, 60) / height if rng.random() < 0.4 else 1
    fill = 0 if rng.random() < 0.6 else rng.choice([128, rng.randrange(256)])
    luma = warp(photo.level(coarse), grid(SIZE), photo.luma.shape, (SIZE, SIZE), fill)
    chroma = warp(photo.chroma, grid(CHROMA_SIZE), photo.luma.shape, (CHROMA_SIZE, CHROMA_SIZE), 128)
    wanted = [0.0, math.nan, 0, 0, 0, 0]
    if face is not None:
        right, down = (face[X] - x) / height, (face[Y] - y) / height
        shift = [cos * right + sin * down, cos * down - sin * right]
        wanted = [face[QUALITY], face[YAW], *shift, *(math.log(face[n] / height) for n in (WIDTH, HEIGHT))]
    if face is None or face[QUALITY] > 0.85:  # what is doubtful already would turn into nothing
        if rng.random() < 0.2:
            centre = [SIZE * (0.5 + offset / CONTEXT) for offset in wanted[2:4]]
            cover(luma, chroma, centre[0], centre[1], SIZE / CONTEXT * math.exp(wanted[5]), 0, rng)
        if rng.random() < 0.08:
            _cut_off(luma, chroma, fill, rng)
        if height > 2 * LEAST_DETAIL and rng.random() < 0.22:
            luma = cv2.GaussianBlur(luma, (0, 0), log_uniform(rng, 0.6, 2.2))
    return *relight(luma, chroma, rng), wanted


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
                Filters(16, 32, (3, 2, 0), colour=(3, 1, 0), paired=True),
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
        self.correction.weight.data *= 0.1

    def forward(self, maps: Tensor, chroma: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The rough yaw (n,) in right angles, its sign, the turned descriptors, and the evidence."""
        for layer in self.layers:
            maps = layer(maps, chroma)
        first, second = maps.flatten(1).chunk(2, 1)
        rough = 0.3 * self.side(first - second)
        turned = torch.where(rough < 0, torch.cat([second, first], 1), maps.flatten(1))
        return (
            rough[:, 0],
            1 - 2.0 * (rough[:, 0] < 0),
            turned,
            self.classifiers(self.projections(turned)).sum(0),
        )

    def verifier(self) -> Verifier:
        """With the twin as its machine, and scores that leave out the scan's."""
        side = 27 * self.side.weight.detach().numpy().T
        odds = np.zeros((VIEWS + 2, 1), np.float32)
        odds[VIEWS] = -1
        yaw = read_out(self.yaw)
        return Verifier(
            UprightPatches(SIZE, CONTEXT, CHROMA_SIZE),
            FilterBank(tuple(each.layer() for each in self.layers), KNEE),
            Linear(np.vstack([side, -side]), np.zeros(1, np.float32)),
            FusedMachine(self.projections.expansions(), self.classifiers.expansions()),
            Linear(odds, np.zeros(1, np.float32)),
            Linear(np.vstack([9 * yaw.weights, [[0]]]), 9 * yaw.bias),
            read_out(self.correction),
        )

    def loss(self, grey: Floats, chroma: Floats, targets: Floats) -> tuple[Tensor, Floats]:
        """Also returns how far each score is from its target."""
        wanted = torch.from_numpy(targets)
        rough, sign, turned, evidence = self(*planes(grey, chroma))
        quality, yaw, odds = wanted[:, 0], wanted[:, 1].nan_to_num() / 90, -evidence[:, VIEWS]
        scoring = functional.binary_cross_entropy_with_logits(odds, quality, reduction="none")
        moves = torch.cat([sign[:, None] * wanted[:, 2:3], wanted[:, 3:]], 1)
        placing = quality * (self.correction(turned) - moves).abs().sum(1)
        views = torch.softmax(-((9 * sign * yaw)[:, None] - torch.arange(VIEWS)).square(), 1)
        turning = (rough - yaw).abs() + (0.1 * self.yaw(evidence)[:, 0] - sign * yaw).abs()
        turning = turning + 0.05 * functional.cross_entropy(evidence[:, :VIEWS], views, reduction="none")
        total = scoring + 0.5 * placing + 0.5 * quality * wanted[:, 1].isfinite() * turning
        return total.mean(), (odds.sigmoid() - quality).abs().detach().numpy()


def tune_verifier(
    places: Places, proposals: Floats, steps: int, saved: Path, start: Start | None = None
) -> VerifierNetwork:
    """`proposals` refers to the photographs of `places`."""
    torch.manual_seed(0)
    network, on_face = VerifierNetwork(), proposals[:, FACE] >= 0
    likely = 1 / (1 + np.exp(-2 * proposals[:, SCORE]))  # a first guess at the verdicts
    urns = (
        Urn(proposals[on_face], 0.08, 1 - likely[on_face]),
        Urn(proposals[~on_face], 0.012, likely[~on_face]),
    )

    def loss_at(step: int) -> Tensor:
        rng, patches = random.Random(f"{saved.stem} {step}"), []
        for row in urns[0].draw(FOUND).tolist() + urns[1].draw(FALSE).tolist():
            photo = places.photos[int(row[PHOTO])]
            face = photo.faces[int(row[FACE])] if row[FACE] >= 0 else None
            patches.append(draw_patch(photo, face, row[PLACE], 0.04, rng))
        for _ in range(FRESH):
            photo, face = places.face(rng)
            patches.append(draw_patch(photo, face, face[[X, Y, HEIGHT, ROLL]].tolist(), 0.09, rng))
        loss, errors = network.loss(*(np.array(part, np.float32) for part in zip(*patches, strict=True)))
        urns[0].report(errors[:FOUND])
        urns[1].report(errors[FOUND : FOUND + FALSE])
        return loss

    tune(network, loss_at, steps, saved, start)
    return network
