"""Faces of people who do not exist, for the teacher to label: the real ones are too few."""

import torch

from export.recognition.batches import CROP, Dice, Tensor, placement, sample, smooth_noise

WARP = 0.016  # the spread of the change of shape, in half sides of a crop
PULL = 0.2  # how far around it a landmark pulls the second face onto the first, in the same terms


def morph(crops: Tensor, landmarks: Tensor, others: Tensor, their_landmarks: Tensor) -> Tensor:
    """Crops with about the first faces' landmarks (n, 5), in which regions of both faces are blended."""
    draw, (count, side, _) = Dice(crops), crops.shape
    places = CROP + draw(0, WARP) * torch.complex(*smooth_noise(2 * count, 7, side).chunk(2))
    (a, b), (their_a, their_b) = placement(landmarks), placement(their_landmarks)
    scale = their_a / a
    misses = their_landmarks[..., None] - (scale * (landmarks[..., None] - b) + their_b)
    pulls = (-(((CROP - landmarks[..., None, None]).abs() / PULL) ** 2)).exp()
    pulled = (pulls * misses[..., None]).sum(1) / (pulls.sum(1) + 0.05)
    first = sample(crops, places, "bicubic")
    second = sample(others, scale * (places - b) + their_b + pulled, "bicubic")

    middle = slice(3 * side // 8, 5 * side // 8)
    (spread, mean), (their_spread, their_mean) = (
        torch.std_mean(face[:, middle, middle], (1, 2), keepdim=True) for face in (first, second)
    )
    second = mean + (second - their_mean) * (spread + 5) / (their_spread + 5)
    share = (draw(0, 3) * smooth_noise(count, 8, side) + draw.normal(0.8, -0.3)).sigmoid()
    return first.lerp(second, share).clip(0, 255).round().byte()
