"""What a method's features consist of, and the graph that every kind of them compiles to."""

import hashlib
from collections.abc import Callable

import onnx
from spox import Var, argument

from edgeface.comparison import Thresholds
from edgeface.graphs.opset import build, op
from edgeface.recognition.crop import BOXES, IMAGE, Framing, crops_graph, frames_graph

# Faces lower than this, in pixels, get a match but no name.
LEAST_NAMED = 28

# From crops to landmarks (n, 5, 2) in them, vectors (n, dimensions) and quality (n,).
Describe = Callable[[Var], tuple[Var, Var, Var]]


def features_model(describe: Describe, framing: Framing, thresholds: Thresholds) -> onnx.ModelProto:
    """The file that `Comparer` runs, and that a gallery starts with."""
    image, boxes = argument(IMAGE), argument(BOXES)
    centres, half_sides = frames_graph(boxes, framing)
    landmarks, vectors, quality = describe(crops_graph(image, centres, half_sides, framing.side))
    outputs = {
        "vectors": vectors,
        "quality": quality,
        "landmarks": op.add(centres, op.mul(landmarks, half_sides)),
    }
    model = build({"image": image, "boxes": boxes}, outputs)
    return with_metadata(model, hashlib.sha256(model.graph.SerializeToString()).hexdigest()[:16], thresholds)


def with_metadata(model: onnx.ModelProto, identifier: str, thresholds: Thresholds) -> onnx.ModelProto:
    metadata = {
        "edgeface.kind": "features",
        "edgeface.format": "1",
        "edgeface.features": identifier,
        **{f"edgeface.{name}": f"{value:.3f}" for name, value in vars(thresholds).items()},
        "edgeface.min_size": str(LEAST_NAMED),
    }
    onnx.helper.set_model_props(model, metadata)
    return model
