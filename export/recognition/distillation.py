"""Train the embedding network to give, for an augmented face, the teacher's embedding of the clean one."""

from collections.abc import Callable, Iterable

import torch
from torch.nn.functional import normalize

from edgeface.recognition.learned import embedding
from edgeface.recognition.learned.embedding import WINDOW
from edgeface.recognition.learned.network import Network
from export.recognition.augmentation import augment, turn
from export.recognition.batches import Dice, Tensor, aligned, placement, sample, some_rows, tensor
from export.recognition.lessons import Lessons
from export.recognition.network import Optimiser, TorchNetwork
from export.steps import DEVICE, captured

SHAPES = ((32, 2), (32, 1), (64, 2), *[(64, 1)] * 4, (160, 2), *[(160, 1)] * 6, (224, 2), (224, 1))
BATCH, RATE = 1024, 0.008
# Shares of a batch: the morphs in it, the morphs that are made anew for it, and the heads that are turned.
MORPHS, RENEWED, TURNED = 0.5, 0.094, 0.3
# A face must also be nearer to its target than to so many others, by a softmax of this scale.
RIVALS, SCALE, RANKING_WEIGHT = 8192, 20.0, 0.05
SAME_PERSON = 0.45  # targets that are more alike than this are no rivals
# The last output is the face's quality, times this, which gives it the spread of the others.
QUALITY_SCALE = 5.0
REPORT_STEPS = 16
PLACES = tensor(embedding.PLACES)

# Is given the student and its mean cosine to a batch's targets.
Report = Callable[[TorchNetwork, float], None]


def distil(lessons: Lessons, schedule: Iterable[float], report: Report) -> Network:
    """One step for each of `schedule`'s numbers, which rise from 0 to 1.

    The network's last output, its quality, predicts how near the others come to a trusted target.
    """
    student = TorchNetwork(SHAPES, WINDOW, lessons.targets.shape[1] + 1)
    optimiser, nearness = Optimiser(student, RATE), torch.zeros((), device=DEVICE)

    def learn() -> None:
        lessons.renew(round(RENEWED * BATCH))
        morphs = round(MORPHS * BATCH)
        rows = torch.cat([lessons.real_rows(BATCH - morphs), lessons.morph_rows(morphs)])
        outputs, own = student(views(lessons.crops[rows], lessons.landmarks[rows])), lessons.targets[rows]
        embeddings, quality = normalize(outputs[:, :-1]), outputs[:, -1] / QUALITY_SCALE
        cosines = (embeddings * own).sum(1)
        ranking = _ranking_loss(embeddings, own, lessons.targets[lessons.real_rows(RIVALS)])
        misjudged = (quality - cosines.detach() * lessons.trust[rows]).square().mean()
        optimiser.step(1 - cosines.mean() + RANKING_WEIGHT * ranking + misjudged)
        nearness.copy_(cosines.detach().mean())

    step = captured(learn)
    for number, progress in enumerate(schedule):
        optimiser.schedule(progress)
        step()
        if number % REPORT_STEPS == 0:
            report(student, float(nearness))  # which also keeps a GPU from falling behind the schedule
    return student.network()


def _ranking_loss(embeddings: Tensor, own: Tensor, others: Tensor) -> Tensor:
    """The batch's other embeddings are rivals too, so that sunglasses or blur do not make strangers alike."""
    similarity = embeddings @ torch.cat([embeddings, others]).T
    rivals = SCALE * similarity.masked_fill(own @ torch.cat([own, others]).T > SAME_PERSON, -1)
    return torch.nn.functional.softplus(rivals.logsumexp(1) - SCALE * (embeddings * own).sum(1)).mean()


def views(crops: Tensor, landmarks: Tensor) -> Tensor:
    """Augmented windows, aligned about as badly as the locator aligns them, and half of them mirrored."""
    draw, (a, b) = Dice(crops), placement(landmarks)
    a, b = a * (1 + draw.point(0.025)), b + a * draw.point(0.55)
    places, landmarks = PLACES + draw.normal(0.012) * PLACES.conj(), aligned(landmarks, a, b)
    rows = some_rows(len(crops), TURNED)
    angle = torch.complex(Dice(rows).normal(0.15), Dice(rows)(-0.35, 0.6))
    places[rows], landmarks[rows] = turn(places[rows], landmarks[rows], angle)
    pictures = augment(sample(crops, a * places + b), PLACES.expand_as(places), landmarks)
    return torch.where(draw.chance(0.5), pictures.flip(2), pictures)
