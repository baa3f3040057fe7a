"""The faces that the student learns from, each with the vector that it should give."""

import numpy as np
import torch
from torch.nn.functional import normalize

from edgeface.common.arrays import Floats
from export.recognition.batches import Tensor, aligned, placement, tensor
from export.recognition.faces import Faces
from export.recognition.morphing import morph
from export.recognition.teacher import Teacher
from export.steps import DEVICE

DIMENSIONS = 256
LABELLED_AT_ONCE = 256
MORPHS_KEPT = 32768
# The teacher's embedding is short for a face that it cannot make out. Over this range, trust in it grows.
TRUSTED_LENGTHS = 4.0, 6.8
# A face this unlike its person's other faces is taken to be mislabelled.
MISLABELLED = 0.17
OWN_SHARE = 0.7  # of a picture's own embedding in its target, beside its person's
CONFIRMED_TRUST = 0.75  # the least trust in a target that the person's other pictures bear out
FULL_ALBUM = 16  # a person with more pictures has each drawn less often
ALIKE_POSES = 0.04  # faces are blended if they are within this share of each other in the order of yaw


class Lessons:
    """The rows are the real faces, then morphs of them, which `renew` replaces as training goes on.

    Attributes:
        targets: (rows, dimensions) of length 1, on the principal axes of the teacher's embeddings.
        trust: (rows,) from 0 to 1.
    """

    def __init__(self, faces: Faces, weights: Floats, teacher: Teacher) -> None:
        """`weights` says how often each face is drawn."""
        self.teacher, self.real = teacher, len(faces)
        crops, landmarks = tensor(faces.crops), tensor(faces.landmarks)
        parts = zip(crops.split(LABELLED_AT_ONCE), landmarks.split(LABELLED_AT_ONCE), strict=True)
        views = torch.cat([torch.stack([teacher(*part), teacher(*part, mirrored=True)], 1) for part in parts])
        embeddings, trust = normalize(views.sum(1)), _trust(views).mean(1)
        self.centre = embeddings.mean(0)
        axes = np.linalg.eigh((embeddings - self.centre).T.cov().cpu().numpy())[1]
        self.axes = tensor(axes[:, -DIMENSIONS:].copy())

        _, persons, counts = np.unique(faces.persons, return_inverse=True, return_counts=True)
        targets, trust = _towards_persons(self._on_axes(embeddings), trust, tensor(persons))
        rarity = np.minimum(FULL_ALBUM / counts[persons], 1) ** 0.6
        tickets = np.rint(10 * weights * rarity * (0.3 + 0.7 * trust.cpu().numpy())).astype(int).clip(1)
        points = aligned(landmarks, *placement(landmarks))
        by_yaw = (points[:, 2] - points[:, :2].mean(1)).real.flatten().argsort().cpu().numpy()
        self._urn = tensor(np.repeat(by_yaw, tickets[by_yaw]))

        rows = torch.cat([torch.arange(self.real, device=DEVICE), self.real_rows(MORPHS_KEPT)])
        self.crops, self.landmarks, self.targets, self.trust = (
            values[rows] for values in (crops, landmarks, targets, trust)
        )
        self._oldest = torch.zeros((), dtype=torch.long, device=DEVICE)

    def real_rows(self, count: int) -> Tensor:
        return self._urn[torch.randint(len(self._urn), (count,), device=DEVICE)]

    def morph_rows(self, count: int) -> Tensor:
        return self.real + torch.randint(MORPHS_KEPT, (count,), device=DEVICE)

    def renew(self, count: int) -> None:
        """Replace the oldest morphs."""
        tickets, reach = len(self._urn), round(ALIKE_POSES * len(self._urn))
        drawn = torch.randint(tickets, (count,), device=DEVICE)
        near = drawn + torch.randint(-reach, reach + 1, (count,), device=DEVICE)
        first, second = self._urn[drawn], self._urn[torch.where((near < 0) | (near >= tickets), drawn, near)]
        landmarks = self.landmarks[first]
        crops = morph(self.crops[first], landmarks, self.crops[second], self.landmarks[second])
        embeddings = self.teacher(crops, landmarks)
        rows = self.real + (self._oldest + torch.arange(count, device=DEVICE)) % MORPHS_KEPT
        self.crops[rows], self.landmarks[rows] = crops, landmarks
        self.targets[rows], self.trust[rows] = self._on_axes(embeddings), _trust(embeddings)
        self._oldest += count

    def _on_axes(self, embeddings: Tensor) -> Tensor:
        return normalize((normalize(embeddings) - self.centre) @ self.axes)


def _trust(embeddings: Tensor) -> Tensor:
    low, high = TRUSTED_LENGTHS
    return ((embeddings.norm(dim=-1) - low) / (high - low)).clip(0, 1)


def _towards_persons(own: Tensor, trust: Tensor, persons: Tensor) -> tuple[Tensor, Tensor]:
    """Targets near the mean of a person's clear pictures, which has no pose; and the trust in them."""
    weighted = own * (0.1 + 0.9 * trust[:, None])
    sums = torch.zeros_like(own).index_add_(0, persons, weighted)[persons]
    others = normalize(sums - weighted, eps=1e-3)
    confirmed = (own * others).sum(1) > MISLABELLED
    targets = normalize(OWN_SHARE * weighted + confirmed[:, None] * normalize(sums))
    return targets, trust + confirmed * CONFIRMED_TRUST * (1 - trust)
