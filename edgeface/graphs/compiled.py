"""A part of a graph, run on its own."""

from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from spox import Var

from edgeface.graphs.opset import build
from edgeface.runtime.session import FAULTY_OPTIMIZERS


class Compiled:
    """A graph that can be sent to a worker, which loads it on first use and runs it on one thread."""

    def __init__(self, inputs: dict[str, Var], outputs: dict[str, Var]) -> None:
        self._graph = build(inputs, outputs).SerializeToString()
        self._inputs, self._outputs = list(inputs), list(outputs)
        self._session: onnxruntime.InferenceSession | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def __call__(self, *values: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        if self._session is None:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 3
            self._session = onnxruntime.InferenceSession(
                self._graph, options, ["CPUExecutionProvider"], disabled_optimizers=FAULTY_OPTIMIZERS
            )
        results = self._session.run(self._outputs, dict(zip(self._inputs, values, strict=True)))
        return dict(zip(self._outputs, results, strict=True))
