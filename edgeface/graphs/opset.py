"""The one place that chooses the operator set and IR version of every file that edgeface writes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import spox
import spox.opset.ai.onnx.v18 as op

__all__ = ["build", "op", "unknown_ranks"]

# onnxruntime 1.19.2, the oldest that edgeface allows, loads opset 18 with IR 8.
IR_VERSION = 8


@contextmanager
def unknown_ranks() -> Iterator[None]:
    """Around a node whose results' ranks cannot be inferred, of which spox would warn."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Output type for variable")
        yield


def build(
    inputs: dict[str, spox.Var], outputs: dict[str, spox.Var], metadata: dict[str, str] | None = None
) -> onnx.ModelProto:
    """Build a model that every supported onnxruntime loads."""
    model = spox.build(inputs, outputs)
    model.ir_version = IR_VERSION
    model.producer_name = "edgeface"
    onnx.helper.set_model_props(model, metadata or {})
    return model
