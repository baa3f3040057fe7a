"""Run a part of the gallery's graph on arrays, so that fitting sees just what the device computes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spox import Tensor, Var, argument

from edgeface.common.arrays import Floats
from edgeface.graphs.compiled import Compiled
from edgeface.recognition.crop import BOXES, IMAGE, Framing, crops_graph, frames_graph

BATCH = 16


def compiled(function: Callable[..., Var], *types: Tensor) -> Callable[..., Floats]:
    """A function of graph values, as a function of arrays."""
    inputs = {f"input{index}": argument(kind) for index, kind in enumerate(types)}
    graph = Compiled(inputs, {"output": function(*inputs.values())})
    return lambda *arrays: graph(*arrays)["output"]


def batched(function: Callable[..., Var], *types: Tensor) -> Callable[..., Floats]:
    """The same for long arrays, a few rows at a time, which keeps the work in the processor's cache."""
    run = compiled(function, *types)

    def run_batches(*arrays: NDArray[Any]) -> Floats:
        starts = range(0, len(arrays[0]), BATCH)
        return np.concatenate([run(*(a[i : i + BATCH].astype(np.float32) for a in arrays)) for i in starts])

    return run_batches


def cropper(framing: Framing) -> Callable[..., Floats]:
    """From a grey image and boxes (n, 4) to their crops."""
    return compiled(
        lambda image, boxes: crops_graph(image, *frames_graph(boxes, framing), framing.side), IMAGE, BOXES
    )
