"""The pictures on which two detectors disagree."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeface.training.evaluation.running import Evaluation


class Difference(NamedTuple):
    """One picture, with each detector at its own threshold."""

    file: str
    gained: int  # labelled faces that only the model finds
    lost: int  # those that only the other finds
    false_positives: int
    other_false_positives: int


def differences(model: Evaluation, other: Evaluation) -> list[Difference]:
    """Both are of the same pictures. Those on which the model does worst come first."""

    def per_picture(pictures: NDArray[np.intp]) -> list[int]:
        return [int(count) for count in np.bincount(pictures, minlength=len(model.pictures))]

    def false_positives(of: Evaluation) -> list[int]:
        alarms = of.scores.false_alarms
        return per_picture(alarms.picture[alarms.score >= of.threshold])

    owner = model.scores.faces.picture
    found, other_found = (each.scores.found(each.threshold) for each in (model, other))
    rows = map(
        Difference,
        [picture.name for picture in model.pictures],
        per_picture(owner[found & ~other_found]),
        per_picture(owner[other_found & ~found]),
        false_positives(model),
        false_positives(other),
    )
    return sorted(
        (row for row in rows if row.gained or row.lost or row.false_positives != row.other_false_positives),
        key=lambda row: row.gained - row.lost + row.other_false_positives - row.false_positives,
    )
