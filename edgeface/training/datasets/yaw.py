"""The yaw of labelled faces, from a model's verifier."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from spox import Tensor, argument

from edgeface.common.arrays import Floats
from edgeface.detection import sampling
from edgeface.detection.patches import RotatedBoxes, SampledPatches
from edgeface.detection.scan import WIDTHS, Proposals
from edgeface.detection.tables import Table, affine
from edgeface.detection.verifier import Verifier, correct, judge_graph
from edgeface.graphs.compiled import Compiled

FACES_AT_ONCE = 64
MOST_CORRECTION = 0.25  # of a box, in face heights and in log height


class YawEstimator:
    """Rejects nothing, so a face that the model would miss gets a yaw too."""

    def __init__(self, verifier: Verifier) -> None:
        grey = argument(Tensor(np.uint8, (None, None)))
        picture = sampling.Picture(grey)
        sampled = isinstance(verifier.patches, SampledPatches)
        planes: Any = sampling.sampler_graph(picture) if sampled else sampling.float_planes_graph(picture)
        places = RotatedBoxes(*(argument(Tensor(np.float32, (None, columns))) for columns in (4, 2)))
        # No yaw depends on the other fields.
        table = Table(affine(lambda *parts: Proposals(*parts, *[0 * parts[0][:, :1]] * 2), *places), WIDTHS)
        predictions = judge_graph(verifier, planes, table)
        self._predict = Compiled(
            {"grey": grey, **places._asdict()}, {"moves": predictions.moves, "yaw": predictions.yaw}
        )

    def __call__(self, grey: NDArray[np.uint8], boxes: Floats) -> Floats:
        """Degrees (n,) for boxes (n, 4).

        Everybody draws boxes differently, so a first look moves each box to where the model would draw it.
        """
        image, yaw = np.ascontiguousarray(grey), []
        for start in range(0, len(boxes), FACES_AT_ONCE):
            part = boxes[start : start + FACES_AT_ONCE]
            upright = np.tile(np.array([1, 0], np.float32), (len(part), 1))
            places = RotatedBoxes(
                np.hstack([part[:, :2] + part[:, 2:] / np.float32(2), part[:, 2:]]), upright
            )
            moves = np.clip(self._predict(image, *places)["moves"], -MOST_CORRECTION, MOST_CORRECTION)
            yaw.append(self._predict(image, *correct(places, moves))["yaw"][:, 0])
        return np.concatenate(yaw)
