"""Compile a trained model to ONNX, and hold the graph to the numpy reference before writing it."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from edgeface.common.files import write_atomically
from edgeface.detection.model import Model, as_shown, detect, detect_graph
from edgeface.detector import Detector
from edgeface.errors import ModelError
from edgeface.graphs.embedded import embed
from edgeface.images import SAMPLE, load_grey, load_picture, to_planes
from edgeface.runtime.session import FORMATS

# Pixels for the box, then score and degrees: what float32 arithmetic in another order may change.
TOLERANCE = np.array([0.3, 0.3, 0.3, 0.3, 0.01, 0.5])
CHECKED_SCORE = 0.02


def compile_model(model: Model) -> bytes:
    proto = detect_graph(model, {"edgeface.kind": "detector", "edgeface.format": str(FORMATS["detector"])})
    onnx.checker.check_model(proto)
    embed(model, proto)
    return bytes(proto.SerializeToString())


def export(model: Model, path: Path) -> int:
    """Returns the file's size."""
    compiled = compile_model(model)
    check(model, compiled)
    write_atomically(path, compiled)
    return len(compiled)


def check(model: Model, compiled: bytes) -> None:
    """On pictures that take every path through the search, and on ones with nothing to find."""
    detector = Detector(compiled, threshold=0)
    sample = load_picture(SAMPLE)
    grey, chroma = to_planes(sample)
    cases: list[tuple[NDArray[np.uint8], float | None, NDArray[np.uint8] | None]] = [
        (grey, None, chroma),
        (np.ascontiguousarray(grey[:-1, :0:-1]), 55, None),
        (load_grey(sample.reduce(3)), 9, chroma),
        (np.full((50, 70), 128, np.uint8), None, None),
        (np.full((1, 1), 128, np.uint8), None, None),
    ]
    for image, min_size, colour in cases:
        shown = as_shown(model.scan.search, image)
        reference = np.column_stack(detect(model, shown, min_size, threshold=0, chroma=colour))
        faces = detector.detect(image, min_size=min_size, chroma=colour)
        graph = np.array([[*face.box, face.score, face.yaw] for face in faces]).reshape(-1, 6)
        close = (np.abs(reference[:, None] - graph[None]) <= TOLERANCE).all(axis=2)
        # A window right at a stage's threshold may fall either way; it is then no face worth reporting.
        agreed = (
            close.any(axis=1) | (reference[:, 4] < CHECKED_SCORE),
            close.any(axis=0) | (graph[:, 4] < CHECKED_SCORE),
        )
        if not all(side.all() for side in agreed):
            height, width = image.shape
            raise ModelError(
                f"graph and numpy reference disagree on a {width}x{height} picture; nothing was written"
            )
