"""Fill in what labels leave out, with the shipped models. Given values and `ignore` rows stay as they are."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from edgeface.common.arrays import Floats
from edgeface.common.extras import needs
from edgeface.detector import SHIPPED_MODEL
from edgeface.images import load_grey
from edgeface.images.labelled import Picture

Estimator = Callable[[NDArray[np.uint8], Floats], Floats]  # a grey picture and boxes -> a value for each


def with_yaw(pictures: Sequence[Picture]) -> list[Picture]:
    """The same pictures with a yaw for every face."""
    return _complete(pictures, "yaw", _yaw_estimator)


def with_landmarks(pictures: Sequence[Picture]) -> list[Picture]:
    """The same pictures with five landmarks for every face."""
    return _complete(pictures, "landmarks", _landmark_estimator)


def _complete(
    pictures: Sequence[Picture], field: Literal["yaw", "landmarks"], load: Callable[[], Estimator]
) -> list[Picture]:
    """If nothing is missing, no model is loaded and no picture opened."""
    lacking = {}
    for index, picture in enumerate(pictures):
        unknown = np.isnan(getattr(picture, field))
        if (faces := unknown.any(axis=tuple(range(1, unknown.ndim))) & ~picture.ignore).any():
            lacking[index] = faces
    completed = list(pictures)
    if lacking:
        with needs("train"):
            estimate = load()
        for index in tqdm(lacking, f"estimating {field}", unit="picture", leave=False, disable=None):
            picture, faces = pictures[index], lacking[index]
            values = getattr(picture, field).copy()
            estimates = estimate(load_grey(picture.path), picture.boxes[faces])
            values[faces] = np.where(np.isnan(values[faces]), estimates, values[faces])
            completed[index] = replace(picture, **{field: values})
    return completed


def _yaw_estimator() -> Estimator:
    from edgeface.detection.storage import load_model
    from edgeface.training.datasets.yaw import YawEstimator

    return YawEstimator(load_model(SHIPPED_MODEL).verifier)


def _landmark_estimator() -> Estimator:
    from edgeface.comparison import Comparer

    return Comparer().landmarks
