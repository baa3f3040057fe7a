"""Run detectors over a data set."""

import logging
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image
from tqdm import tqdm

from edgeface.detector import Detector
from edgeface.errors import DataError, ImageError, MissingExtraError
from edgeface.images import load_picture
from edgeface.images.labelled import Picture
from edgeface.training.datasets import with_yaw
from edgeface.training.datasets.unlabelled import CLEAR, without_unlabelled
from edgeface.training.evaluation.matching import Detections
from edgeface.training.evaluation.scores import Scores, score

LOWEST_SCORE = 0.05  # where the curve ends

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    pictures: list[Picture]
    detections: list[Detections]  # one for each picture
    threshold: float
    scores: Scores  # against the labels as they are
    by_view: Scores  # the same, with the shipped model's yaw where a label has none
    left_out: dict[str, str]  # the reason, by picture name
    digest: str  # of the model's file
    median_ms: float  # of detecting in a decoded picture

    @property
    def estimated_yaws(self) -> int:
        return int(np.isnan(self.scores.faces.yaw).sum() - np.isnan(self.by_view.faces.yaw).sum())


def evaluate(
    pictures: Sequence[Picture],
    detectors: Sequence[Detector],
    on_error: Callable[[ImageError], None],
    *,
    adjust: bool = False,
) -> list[Evaluation]:
    """One for each detector, all on the same pictures.

    A picture that cannot be read goes to `on_error`. Like an unlabelled one, it counts neither way.
    """
    # Leaving out fainter detections too would hide the false alarms that are to be counted.
    pictures, unlabelled = without_unlabelled(pictures, CLEAR)
    left_out = dict.fromkeys(unlabelled, "has a clear face but no label")
    usable, runs = [], [_Run(detector) for detector in detectors]
    for picture in tqdm(pictures, "detecting", unit="picture", leave=False, disable=None):
        try:
            image = load_picture(picture.path)
        except ImageError as error:
            on_error(error)
            left_out[picture.name] = f"cannot be read: {str(error).removeprefix(f'{picture.path}: ')}"
            continue
        usable.append(picture)
        for run in runs[:: 1 if len(usable) % 2 else -1]:  # in turns, as the second finds a warm cache
            run.detect(image)
    if not usable:
        raise DataError("there is no labelled picture that can be read")

    try:
        completed = with_yaw(usable)
    except MissingExtraError as error:
        _log.warning("Faces without a labelled yaw are left out of the figures by yaw: %s", error)
        completed = usable
    return [
        Evaluation(
            usable,
            run.detections,
            run.detector.threshold,
            score(usable, run.detections, adjust=adjust),
            score(completed, run.detections, adjust=adjust),
            left_out,
            run.detector.digest,
            1e3 * statistics.median(run.seconds),
        )
        for run in runs
    ]


@dataclass
class _Run:
    detector: Detector
    detections: list[Detections] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    def detect(self, image: Image.Image) -> None:
        if not self.seconds:
            self.detector.detect(image)  # the first run is slow
        start = time.perf_counter()
        faces = self.detector.detect(image, threshold=min(LOWEST_SCORE, self.detector.threshold))
        self.seconds.append(time.perf_counter() - start)
        boxes, scores, yaw = ([getattr(face, key) for face in faces] for key in ("box", "score", "yaw"))
        self.detections.append(Detections.of(boxes, scores, yaw, size=image.size))
