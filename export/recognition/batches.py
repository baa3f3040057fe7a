"""Random numbers and resampling for batches of faces in torch. Nothing here waits for a GPU.

Pictures are grey levels (n, height, width), and points are complex numbers, as in `learned.alignment`.
"""

from typing import Any

import torch
from numpy.typing import NDArray
from torch.nn import functional

from edgeface.recognition.learned import alignment
from export.steps import DEVICE

Tensor = Any


def tensor(array: NDArray[Any]) -> Tensor:
    return torch.tensor(array, device=DEVICE)


TEMPLATE = tensor(alignment.TEMPLATE)
# The place of each of a crop's pixels.
CROP = tensor(alignment.lattice(alignment.FRAMING.side, alignment.FRAMING.side)) / (
    alignment.FRAMING.side / 2
)


class Dice:
    """Each throw gives a number (n, 1, 1) for each face of a batch."""

    def __init__(self, batch: Tensor) -> None:
        self.shape = len(batch), 1, 1

    def __call__(self, low: float, high: float) -> Tensor:
        return torch.empty(self.shape, device=DEVICE).uniform_(low, high)

    def normal(self, spread: float, mean: float = 0.0) -> Tensor:
        return torch.empty(self.shape, device=DEVICE).normal_(mean, spread)

    def point(self, spread: float) -> Tensor:
        return torch.complex(self.normal(spread), self.normal(spread))

    def chance(self, share: float) -> Tensor:
        return self(0, 1) < share


def some_rows(count: int, share: float) -> Tensor:
    """Always as many, as a CUDA graph needs."""
    return torch.rand(count, device=DEVICE).argsort()[: round(share * count)]


def placement(landmarks: Tensor, template: Tensor = TEMPLATE) -> tuple[Tensor, Tensor]:
    """`alignment.placement`, from and to (n, ..., 1, 1), so that points broadcast over pictures."""
    a, b = alignment.placement(landmarks.flatten(1), template)
    return a[..., None], b[..., None]


def aligned(landmarks: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Landmarks (n, 5) in the crops, as points (n, 5, 1, 1) on the aligned face."""
    return (landmarks[..., None, None] - b[:, None]) / a[:, None]


def sample(pictures: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    """The grey levels at `places` (n, height, width), which run from -1 to 1, as the graph takes them."""
    grid = torch.view_as_real(places)
    return functional.grid_sample(pictures.float()[:, None], grid, mode, "border", align_corners=False)[:, 0]


def blur(pictures: Tensor, sigma: Tensor | float) -> Tensor:
    """Gaussian, with its own width for each picture."""

    def weights(length: int) -> Tensor:
        places = torch.arange(length, device=DEVICE)
        return (-0.5 * ((places[:, None] - places) / sigma) ** 2).softmax(-1)

    return weights(pictures.shape[1]) @ pictures @ weights(pictures.shape[2]).mT


def rescale(pictures: Tensor, scale: Tensor) -> Tensor:
    """About the centre, on a canvas of the same size, by a triangle filter."""

    def weights(length: int) -> Tensor:
        places = torch.arange(length, device=DEVICE) - (length - 1) / 2
        wanted = (places[:, None] / scale).clip((1 - length) / 2, (length - 1) / 2)
        triangle = (1 - (wanted - places).abs() * scale.clip(max=1)).relu()
        return triangle / triangle.sum(-1, keepdim=True)

    return weights(pictures.shape[1]) @ pictures @ weights(pictures.shape[2]).mT


def smooth_noise(count: int, cells: int, side: int) -> Tensor:
    """Pictures (count, side, side) of about unit variance, with `cells` bumps along a side."""
    noise = torch.randn(count, 1, cells, cells, device=DEVICE)
    return functional.interpolate(noise, (side, side), mode="bilinear", align_corners=True)[:, 0] * 1.5
