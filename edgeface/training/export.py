"""Compile a trained model to ONNX, and hold the graph to the numpy reference before writing it."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from edgeface.common.files import write_atomically
from edgeface.detection.model import Model, detect, detect_graph
from edgeface.detector import Detector
from edgeface.errors import ModelError
from edgeface.face import Face
from edgeface.graphs.embedded import embed
from edgeface.images import SAMPLE, load_picture
from edgeface.images.colour import planes
from edgeface.images.graph_inputs import picture_inputs
from edgeface.runtime.session import FORMATS

# What float32 arithmetic in another order may change, for each of a face's numbers.
TOLERANCE = np.array([*[0.3] * 4, 0.01, *[0.5] * 3, *[0.3] * 10])  # box, score, angles and landmarks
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


def _numbers(face: Face) -> list[Any]:
    return [*face.box, face.score, face.yaw, face.pitch, face.roll, *np.ravel(face.landmarks or [])]


def check(model: Model, compiled: bytes) -> None:
    """On pictures that take every path through the search, and on ones with nothing to find."""
    detector = Detector(compiled, threshold=0)
    sample = load_picture(SAMPLE)
    grey, chroma = planes(sample)
    cases: list[tuple[NDArray[np.uint8], float | None, NDArray[np.uint8] | None]] = [
        (np.asarray(sample), None, None),
        (np.ascontiguousarray(grey[:-1, :0:-1]), 55, None),
        (np.asarray(sample.reduce(3).convert("L")), 9, chroma),
        (np.full((50, 70), 128, np.uint8), None, None),
        (np.full((1, 1), 128, np.uint8), None, None),
    ]
    for image, min_size, colour in cases:
        given: dict[str, Any] = {"chroma": colour} | picture_inputs(image, model.scan.search.inputs)
        found = [
            field for field in detect(model, min_size=min_size, threshold=0, **given) if field is not None
        ]
        reference = np.hstack([field.reshape(len(field), math.prod(field.shape[1:])) for field in found])
        faces, width = detector.detect(image, min_size=min_size, chroma=colour), reference.shape[1]
        graph = np.reshape([_numbers(face)[:width] for face in faces], (-1, width))
        close: Any = (np.abs(reference[:, None] - graph[None]) <= TOLERANCE[:width]).all(axis=2)
        # A window right at a stage's threshold may fall either way; it is then no face worth reporting.
        agreed = (
            close.any(axis=1) | (reference[:, 4] < CHECKED_SCORE),
            close.any(axis=0) | (graph[:, 4] < CHECKED_SCORE),
        )
        if not all(side.all() for side in agreed):
            height, width = image.shape[:2]
            raise ModelError(
                f"graph and numpy reference disagree on a {width}x{height} picture; nothing was written"
            )
