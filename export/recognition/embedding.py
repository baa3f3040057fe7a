"""Train the identity network by CosFace (Wang et al. 2018), with strangers as people of one picture."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.random import Generator
from torch.nn.functional import cross_entropy, normalize

from edgeface.common.arrays import Floats
from edgeface.recognition.learned.alignment import placement
from edgeface.recognition.learned.embedding import PLACES, WINDOW
from edgeface.recognition.learned.network import Network
from export.recognition.augmentation import augment
from export.recognition.faces import Faces, jitter, join, sample
from export.recognition.network import Optimiser, Tensor, Twin

SHAPES = ((24, 2), (24, 1), (64, 2), (64, 1), (64, 1), (128, 2), (128, 1), (128, 1), (128, 1), (160, 2))
DIMENSIONS = 128
# A batch has this many faces of known people, and two views of each of this many strangers.
KNOWN, STRANGERS = 112, 8
REMEMBERED = 1024  # strangers from earlier batches, whom a stranger must not resemble
SCALE, MARGIN = 26.0, 0.28
# A picture is drawn in inverse proportion to this power of its person's count.
BALANCE = 0.4
# Centres this alike are taken for one person under two names, and are not pushed apart.
NAMESAKES = 0.7
# Two views of one picture need be no more alike than this: beyond it they share only the picture's accidents.
ALIKE_ENOUGH = 0.8
_RULED_OUT = -2.0


def train_embedding(known: Faces, strangers: Faces, schedule: Iterable[float], rng: Generator) -> Network:
    """One step for each of `schedule`'s numbers, which rise from 0 to 1."""
    _, persons, counts = np.unique(known.persons, return_inverse=True, return_counts=True)
    chances = np.cumsum(counts[persons] ** -BALANCE)
    twin = Twin(SHAPES, WINDOW, DIMENSIONS, dropout=0.15)
    centres = torch.nn.Parameter(0.1 * torch.randn(len(counts), DIMENSIONS))
    optimiser = Optimiser(twin, 0.014, [centres])
    earlier, earlier_numbers = normalize(torch.randn(REMEMBERED, DIMENSIONS)), np.full(REMEMBERED, -1)
    for progress in schedule:
        drawn = np.searchsorted(chances, rng.random(KNOWN) * chances[-1])
        numbers = np.tile(rng.choice(len(strangers), STRANGERS, replace=False), 2)
        vectors = normalize(twin(views(join([known[drawn], strangers[numbers]]), rng)))
        directions, margin = normalize(centres), MARGIN * min(1, 5 * progress)
        ours, theirs = vectors[:KNOWN], vectors[KNOWN:]
        repeats = torch.from_numpy(numbers[:, None] == earlier_numbers)
        rivals = torch.cat([theirs @ earlier.T + _RULED_OUT * repeats, theirs @ directions.detach().T], dim=1)
        loss = _known_loss(ours, directions, torch.from_numpy(persons[drawn]), margin)
        optimiser.step((loss + _stranger_loss(theirs, rivals, margin)) / len(vectors), progress)
        earlier = torch.cat([earlier[STRANGERS:], theirs[:STRANGERS].detach()])
        earlier_numbers = np.concatenate([earlier_numbers[STRANGERS:], numbers[:STRANGERS]])
    return twin.network()


def _known_loss(vectors: Tensor, centres: Tensor, persons: Tensor, margin: float) -> Tensor:
    with torch.no_grad():
        offsets = _RULED_OUT * (centres[persons] @ centres.T > NAMESAKES)
        offsets[torch.arange(len(persons)), persons] = -margin
    return cross_entropy(SCALE * (vectors @ centres.T + offsets), persons, reduction="sum")


def _stranger_loss(vectors: Tensor, rivals: Tensor, margin: float) -> Tensor:
    """A stranger's other view stands in for a centre, which one picture seen a few times could not teach."""
    own = (vectors * vectors.roll(STRANGERS, 0)).sum(1, keepdim=True).clamp(max=ALIKE_ENOUGH) - margin
    first = torch.zeros(len(vectors), dtype=torch.long)
    return cross_entropy(SCALE * torch.cat([own, rivals], dim=1), first, reduction="sum")


def views(faces: Faces, rng: Generator) -> Floats:
    """Augmented windows, aligned about as badly as the locator aligns them, and half of them mirrored."""
    count = len(faces)
    a, b = placement(faces.landmarks)
    a, b = a * np.exp(jitter(0.033, count, rng)), b + a * jitter(0.7, count, rng)
    stretched = PLACES + rng.normal(0, 0.02, (count, 1, 1)).astype(np.float32) * PLACES.conj()
    pictures = sample(faces.crops, a[..., None] * stretched + b[..., None])
    augment(pictures, np.broadcast_to(PLACES, pictures.shape), (faces.landmarks - b) / a, rng)
    mirrored = rng.random(count) < 0.5
    pictures[mirrored] = pictures[mirrored, :, ::-1]
    return pictures
