"""Run a piece of the gallery's graph on arrays, so that fitting sees just what the device computes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spox import Tensor, Var, argument

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import build
from edgeface.recognition.crop import BOXES, IMAGE, Framing, crops_graph, frames_graph
from edgeface.runtime.session import open_session

BATCH = 16
KIND = {"edgeface.kind": "gallery", "edgeface.format": "1"}


class Piece:
    """A function from graph values to one graph value, compiled."""

    def __init__(self, function: Callable[..., Var], *types: Tensor) -> None:
        inputs = {f"input{index}": argument(kind) for index, kind in enumerate(types)}
        model = build(inputs, {"output": function(*inputs.values())}, KIND)
        self._names = list(inputs)
        self._session = open_session(model.SerializeToString(), "gallery", 1)

    def __call__(self, *arrays: NDArray[Any]) -> Floats:
        result: Floats = self._session.run(None, dict(zip(self._names, arrays, strict=True)))[0]
        return result

    def by_rows(self, *arrays: NDArray[Any]) -> Floats:
        """The same for long arrays, a few rows at a time, which keeps the work in the processor's cache."""
        starts = range(0, len(arrays[0]), BATCH)
        return np.concatenate([self(*(a[i : i + BATCH].astype(np.float32) for a in arrays)) for i in starts])


def cropper(framing: Framing) -> Piece:
    """From a grey image and boxes (n, 4) to their crops."""
    return Piece(
        lambda image, boxes: crops_graph(image, *frames_graph(boxes, framing), framing.side), IMAGE, BOXES
    )
