"""Train the embedding network to give, for an augmented face, the teacher's embedding of the clean one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy, normalize

from edgeface.common.arrays import Floats
from edgeface.comparison import unit
from edgeface.recognition.learned.alignment import placement
from edgeface.recognition.learned.embedding import PLACES, WINDOW
from edgeface.recognition.learned.network import Network
from export.recognition.augmentation import augment, from_above
from export.recognition.faces import Faces, jitter, person_means, sample
from export.recognition.network import Optimiser, TorchNetwork

SHAPES = ((24, 2), (24, 1), (64, 2), (64, 1), (64, 1), (128, 2), (128, 1), (128, 1), (128, 1), (256, 2))
DIMENSIONS = 256
BATCH, RATE = 160, 0.009
READOUT_BATCHES = 60  # that the readout is fitted to before the first step
# The student must also rank this many other faces as the teacher does, by a softmax of this scale.
RIVALS, SCALE, RANKING_WEIGHT = 2048, 20.0, 0.04
# The teacher's embedding is short for a face that it cannot make out. Over this range, trust in it grows.
TRUSTED_LENGTHS = 4.0, 6.8
# A face this unlike its person's other faces is taken to be mislabelled.
MISLABELLED = 0.2
# The last output is the face's quality, times this, which gives it the spread of the others.
QUALITY_SCALE = 5.0
FROM_ABOVE = 0.08


@dataclass(frozen=True)
class Stage:
    frozen: int  # first layers of the starting network that stay as they are, which saves time
    augmented: float  # the share of faces that are more than jittered and mirrored


@dataclass(frozen=True)
class Targets:
    embeddings: Floats  # (faces, DIMENSIONS) of length 1
    trust: Floats  # (faces,) from 0 to 1


def make_targets(embeddings: Floats, persons: NDArray[np.str_]) -> Targets:
    """On their principal axes, and moved towards the person's mean, which drops a picture's accidents."""
    trust = np.interp(np.linalg.norm(embeddings, axis=1), TRUSTED_LENGTHS, (0, 1)).astype(np.float32)
    centred = unit(embeddings)
    centred -= centred.mean(axis=0)
    own = unit(centred @ np.linalg.eigh(centred.T @ centred)[1][:, : -DIMENSIONS - 1 : -1])
    means = person_means(own, persons)
    _, numbers, counts = np.unique(persons, return_inverse=True, return_counts=True)
    others = unit(means * counts[numbers, None] - own)
    labelled_rightly = (own * others).sum(axis=1, keepdims=True) > MISLABELLED
    return Targets(unit(own + labelled_rightly * means), trust)


def distil(
    faces: Faces,
    targets: Targets,
    weights: Floats,
    start: Network | None,
    stage: Stage,
    schedule: Iterable[float],
    rng: Generator,
) -> Network:
    """One step for each of `schedule`'s numbers, which rise from 0 to 1. Faces are drawn by `weights`.

    The network's last output, its quality, predicts how near the others come to a trusted target.
    """
    wanted, trust = torch.from_numpy(targets.embeddings), torch.from_numpy(targets.trust)
    dimensions, batches = wanted.shape[1], _batches(weights * (0.3 + 0.7 * targets.trust), rng)
    student = TorchNetwork(SHAPES, WINDOW, dimensions + 1, start.layers[: stage.frozen] if start else ())
    if start:
        student.load(start, views(faces[np.concatenate([next(batches) for _ in range(4)])], rng))
    if start and start.weights.T.shape != student.readout.weight.shape:
        outputs = torch.column_stack([dimensions**0.5 * wanted, 0.6 * QUALITY_SCALE * trust])
        some = (next(batches) for _ in range(READOUT_BATCHES))
        student.fit_readout((views(faces[drawn], rng), outputs[drawn]) for drawn in some)
    optimiser = Optimiser(student, RATE)
    for progress, drawn in zip(schedule, batches, strict=False):
        outputs, own = student(views(faces[drawn], rng, stage.augmented)), wanted[drawn]
        embeddings, quality = normalize(outputs[:, :-1]), outputs[:, -1] / QUALITY_SCALE
        cosines = (embeddings * own).sum(1)
        rivals = SCALE * torch.cat([own, wanted[rng.integers(len(wanted), size=RIVALS)]]).T
        ranking = cross_entropy(embeddings @ rivals, (own @ rivals).softmax(1))
        misjudged = (quality - cosines.detach() * trust[drawn]).square().mean()
        optimiser.step(1 - cosines.mean() + RANKING_WEIGHT * ranking + misjudged, progress)
    return student.network()


def _batches(weights: Floats, rng: Generator) -> Iterator[NDArray[np.intp]]:
    """Epochs in which each face comes as often as its weight says, on average."""
    while True:
        counts = (weights * max(1, 2 * BATCH / weights.sum()) + rng.random(len(weights))).astype(int)
        epoch = rng.permutation(np.repeat(np.arange(len(weights)), counts))
        yield from epoch[: len(epoch) // BATCH * BATCH].reshape(-1, BATCH)


def views(faces: Faces, rng: Generator, augmented: float = 1.0) -> Floats:
    """Augmented windows, aligned about as badly as the locator aligns them, and half of them mirrored."""
    count = len(faces)
    a, b = placement(faces.landmarks)
    a, b = a * np.exp(jitter(0.022, count, rng)), b + a * jitter(0.5, count, rng)
    places = PLACES + rng.normal(0, 0.012, (count, 1, 1)).astype(np.float32) * PLACES.conj()
    landmarks = (faces.landmarks - b) / a
    for index in np.flatnonzero(rng.random(count) < FROM_ABOVE * augmented):
        places[index], landmarks[index] = from_above(places[index], landmarks[index], rng.uniform(10, 35))
    pictures = sample(faces.crops, a[..., None] * places + b[..., None])
    some = pictures[: round(augmented * count)]
    augment(some, np.broadcast_to(PLACES, some.shape), landmarks[: len(some)], rng)
    mirrored = rng.random(count) < 0.5
    pictures[mirrored] = pictures[mirrored, :, ::-1]
    return pictures
