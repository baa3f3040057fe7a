"""Train the landmark network on both of its views: a rough box at any roll, and a nearly aligned face."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator

from edgeface.common.arrays import Floats
from edgeface.recognition.learned.alignment import MIDDLE, Points, pairs, placement
from edgeface.recognition.learned.locator import FIRST_REACH, PLACES, SECOND_REACH, WINDOW
from edgeface.recognition.learned.network import Network
from export.recognition.augmentation import augment
from export.recognition.faces import Faces, jitter, sample
from export.recognition.network import Optimiser, TorchNetwork

SHAPES = ((16, 2), (32, 2), (32, 1), (64, 2), (64, 1), (64, 2))
HIDDEN = 64
BATCH = 64
FIRST_VIEWS = 0.4  # the share of a batch that is cut by the box
MOST_ROLL = np.radians(70)


def train_locator(faces: Faces, schedule: Iterable[float], rng: Generator) -> Network:
    """One step for each of `schedule`'s numbers, which rise from 0 to 1."""
    model, head = TorchNetwork(SHAPES, WINDOW, HIDDEN), torch.nn.Linear(HIDDEN, 10)
    torch.nn.init.zeros_(head.weight)
    torch.nn.init.zeros_(head.bias)
    optimiser = Optimiser(model, 0.02, head.parameters())
    for progress in schedule:
        pictures, landmarks = views(faces[rng.integers(len(faces), size=BATCH)], rng)
        errors = head(model(pictures)).view(-1, 5, 2) - torch.from_numpy(pairs(landmarks))
        optimiser.step(errors.norm(dim=2).mean(), progress)
    trunk, weights, bias = model.network(), head.weight.detach().numpy().T, head.bias.detach().numpy()
    return replace(trunk, weights=trunk.weights @ weights, bias=trunk.bias @ weights + bias)


def views(faces: Faces, rng: Generator) -> tuple[Floats, Points]:
    """Augmented windows, and the landmarks in them. A window's place z is `scale` z + `shift`."""
    count = len(faces)
    a, b = placement(faces.landmarks)
    first = rng.random((count, 1)) < FIRST_VIEWS
    roll = np.where(rng.random((count, 1)) < 0.4, MOST_ROLL, 0.2) * rng.uniform(-1, 1, (count, 1))
    by_box = FIRST_REACH * np.exp(rng.normal(0.02, 0.11, (count, 1)) + 1j * roll)
    scale = np.where(first, by_box, SECOND_REACH * a * np.exp(jitter(0.06, count, rng))).astype(np.complex64)
    shift = np.where(first, 0, a * MIDDLE + b) + scale * np.where(first, 2, 1) * jitter(0.045, count, rng)

    places = (scale[..., None] * PLACES + shift[..., None]).astype(np.complex64)
    pictures = sample(faces.crops, places, pooling=2)
    augment(pictures, (places - b[..., None]) / a[..., None], (faces.landmarks - b) / a, rng)
    landmarks, mirrored = (faces.landmarks - shift) / scale, rng.random(count) < 0.5
    pictures[mirrored] = pictures[mirrored, :, ::-1]
    landmarks[mirrored] = -landmarks[mirrored][:, [1, 0, 2, 4, 3]].conj()
    return pictures, landmarks
