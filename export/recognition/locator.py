"""Train the landmark network on both of its views: a rough box at any roll, and a nearly aligned face."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch.nn.functional import avg_pool2d

from edgeface.recognition.learned import locator
from edgeface.recognition.learned.alignment import MIDDLE
from edgeface.recognition.learned.locator import FIRST_REACH, SECOND_REACH, WINDOW
from edgeface.recognition.learned.network import Network
from export.recognition.augmentation import augment
from export.recognition.batches import Dice, Tensor, aligned, placement, sample, tensor
from export.recognition.faces import Faces
from export.recognition.network import Optimiser, TorchNetwork
from export.steps import DEVICE

SHAPES = ((16, 2), (32, 2), (32, 1), (64, 2), (64, 1), (64, 2))
HIDDEN = 64
BATCH = 64
FIRST_VIEWS = 0.4  # the share of a batch that is cut by the box
MOST_ROLL = 1.22  # radians
PLACES = tensor(locator.PLACES)


def train_locator(faces: Faces, schedule: Iterable[float]) -> Network:
    """One step for each of `schedule`'s numbers, which rise from 0 to 1."""
    model, head = TorchNetwork(SHAPES, WINDOW, HIDDEN), torch.nn.Linear(HIDDEN, 10, device=DEVICE)
    torch.nn.init.zeros_(head.weight)
    torch.nn.init.zeros_(head.bias)
    optimiser = Optimiser(model, 0.02, head.parameters())
    crops, landmarks = tensor(faces.crops), tensor(faces.landmarks)
    for progress in schedule:
        rows = torch.randint(len(faces), (BATCH,), device=DEVICE)
        pictures, wanted = views(crops[rows], landmarks[rows])
        errors = head(model(pictures)).view(-1, 5, 2) - torch.view_as_real(wanted)
        optimiser.schedule(progress)
        optimiser.step(errors.norm(dim=2).mean())
    trunk, (weights, bias) = model.network(), (part.detach().cpu().numpy().T for part in head.parameters())
    return replace(trunk, weights=trunk.weights @ weights, bias=trunk.bias @ weights + bias)


def views(crops: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
    """Augmented windows, and the landmarks in them. A window's place z is `scale` z + `shift`."""
    draw, (a, b) = Dice(crops), placement(landmarks)
    first = draw.chance(FIRST_VIEWS)
    roll = torch.where(draw.chance(0.4), MOST_ROLL, 0.2) * draw(-1, 1)
    by_box = torch.polar(FIRST_REACH * draw.normal(0.11, 0.02).exp(), roll)
    scale = torch.where(first, by_box, SECOND_REACH * a * draw.point(0.06).exp())
    shift = ~first * (a * complex(MIDDLE) + b) + scale * (1 + first) * draw.point(0.045)

    places = scale * PLACES + shift
    pictures = augment(
        sample(avg_pool2d(crops.float(), 2), places), (places - b) / a, aligned(landmarks, a, b)
    )
    seen, mirrored = (landmarks - shift[:, 0]) / scale[:, 0], draw.chance(0.5)
    return (
        torch.where(mirrored, pictures.flip(2), pictures),
        torch.where(mirrored[:, 0], -seen[:, [1, 0, 2, 4, 3]].conj(), seen),
    )
