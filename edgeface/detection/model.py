"""The whole detector: its parameters, the numpy reference, and the graph that must agree with it."""

import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
from numpy.typing import NDArray
from spox import Optional, Tensor, Var, argument

from edgeface.common.arrays import Floats
from edgeface.detection import candidates, refinement, reporting, rescoring, scan, verifier
from edgeface.detection.boxes import ALL
from edgeface.detection.features import Value
from edgeface.detection.migrations import detector_1_to_2
from edgeface.detection.pyramid import (
    NO_LIMIT,
    Limits,
    default_min_size,
    default_min_size_graph,
    tallest,
    tallest_graph,
)
from edgeface.detection.refinement import Refinement
from edgeface.detection.reporting import Found, Reporting
from edgeface.detection.rescoring import Rescoring
from edgeface.detection.sampling import Picture
from edgeface.detection.scan import Scan
from edgeface.detection.stages import Stages
from edgeface.detection.terms import floats, given_or, sides_graph, to_int64
from edgeface.detection.verifier import Verifier
from edgeface.graphs.compaction import compact
from edgeface.graphs.constants import share_constants
from edgeface.graphs.opset import build, op, unknown_ranks
from edgeface.graphs.parts import Stored

LIMITS = ("min_size", "max_size", "threshold", "max_proposals")  # optional inputs of every graph


@Stored("prototypes")
@dataclass(frozen=True)
class Prototypes:
    """Means of many oriented descriptors. They stand in for the training data when a model is adapted."""

    faces: Floats  # (m, d)
    others: Floats  # (m, d)


@Stored("detector", migrations=(detector_1_to_2,))
@dataclass(frozen=True)
class Model:
    scan: Scan
    verifier: Verifier
    rescoring: Refinement | Rescoring | None
    reporting: Reporting
    threshold: float  # the default
    prototypes: Prototypes
    recipe: str  # JSON
    name: str | None = None  # its owner's, from `edgeface export --name`
    parent: str | None = None  # the digest of the file that it was adapted from


def shorter_side_graph(image: Var) -> Var:
    return op.reduce_min(sides_graph(image), keepdims=0)


def detect(
    model: Model,
    image: NDArray[np.uint8],
    min_size: float | None = None,
    max_size: float = NO_LIMIT,
    threshold: float | None = None,
    chroma: NDArray[np.uint8] | None = None,
    channels: NDArray[np.int32] | None = None,
    max_proposals: int | None = None,
) -> Found[Floats]:
    """The numpy reference. Its arguments are the graph's inputs."""
    search, parts = model.scan.search, model.verifier
    min_size = (
        default_min_size(search.sizes, min(image.shape[:2]), max_size) if min_size is None else min_size
    )
    limits = Limits(min_size, max_size, float(min(image.shape[:2])))
    searched = search.run(Picture(image, chroma, channels), limits)
    alive = searched.windows
    for stage in model.scan.stages:
        alive, scores = scan.reject(stage, alive)
    proposals = scan.propose(model.scan, searched, alive, scores, max_proposals)
    found, overlap = candidates.unverified(proposals), model.reporting.overlap
    if isinstance(model.rescoring, Refinement):
        found = refinement.refine(model.rescoring, parts, searched.planes, found, overlap)
    else:
        found = candidates.update(found, verifier.judge(parts, searched.planes, found.places, found.scores))
        found = candidates.in_picture(found, proposals.boxes, searched.to_picture)
        found = candidates.choose(found, overlap)
        if model.rescoring:
            found = rescoring.rescore(model.rescoring, parts, searched.planes, found)
    threshold = model.threshold if threshold is None else threshold
    limits = limits._replace(max_size=tallest(search.sizes, limits))  # a taller one lies mostly outside
    return _measured(model, reporting.report(model.reporting, image, found, limits, threshold))


def _measured(model: Model, faces: Found[Value]) -> Found[Value]:
    return faces if model.verifier.pose else Found(faces.boxes, faces.scores, faces.yaw)


def detect_graph(model: Model, metadata: dict[str, str]) -> onnx.ModelProto:
    search, parts, stages = model.scan.search, model.verifier, Stages()
    inputs, given = _picture_inputs(search.inputs)
    options = {name: argument(Optional(Tensor(np.float32, ()))) for name in LIMITS}
    image = given.image

    side, max_size = shorter_side_graph(image), given_or(options["max_size"], lambda: floats(NO_LIMIT))
    min_size = given_or(options["min_size"], lambda: default_min_size_graph(search.sizes, side, max_size))
    limits = Limits(min_size, max_size, side)
    searched = search.run_graph(given, limits, partial(stages.end, "pyramid"))

    alive = searched.windows
    alive = alive._replace(descriptors=stages.end("scan_filters", alive.descriptors, alive="windows"))
    for number, stage in enumerate(model.scan.stages, 1):
        alive, scores = scan.reject_graph(stage, alive)
        name = f"reduced_set_{number}"
        alive = alive._replace(descriptors=stages.end(name, alive.descriptors, alive=name))
    most = given_or(
        options["max_proposals"],
        lambda: op.const([ALL]),
        lambda given: op.reshape(to_int64(given), op.const([1])),
    )
    proposals = scan.propose_graph(model.scan, searched, alive, scores, most)
    found, overlap = candidates.unverified_graph(proposals), model.reporting.overlap
    found = found.holding(stages.end("proposals", found.matrix, alive="proposals"))

    if isinstance(model.rescoring, Refinement):
        found = refinement.refine_graph(model.rescoring, parts, searched.planes, found, overlap, stages)
    else:
        found = candidates.update_graph(found, verifier.judge_graph(parts, searched.planes, found, stages))
        found = candidates.in_picture_graph(found, proposals.boxes, searched.to_picture)
        found = candidates.choose_graph(found, overlap)
        if model.rescoring:
            found = rescoring.rescore_graph(model.rescoring, parts, searched.planes, found)
    if model.rescoring:
        found = found.holding(stages.end("rescoring", found.matrix))
    threshold = given_or(options["threshold"], lambda: floats(model.threshold))
    limits = limits._replace(max_size=tallest_graph(search.sizes, limits))
    faces = _measured(model, reporting.report_graph(model.reporting, image, found, limits, threshold))
    faces = faces._replace(boxes=stages.end("faces", faces.boxes, alive="faces"))

    outputs = {name: value for name, value in faces._asdict().items() if value is not None}
    proto = build({"image": inputs.pop("image")} | options | inputs, outputs)
    alive_nodes = stages.name_nodes(proto.graph)
    # Only a float verifier's: onnxruntime 1.19 miscomputes a branch that shares an int8 verifier's constants.
    if isinstance(model.rescoring, Rescoring):
        share_constants(proto.graph)
    compact(proto.graph)
    described = {
        "edgeface.threshold": repr(model.threshold),
        "edgeface.smallest_face": repr(search.sizes.smallest_face),
        "edgeface.recipe": model.recipe,
        "edgeface.stages": json.dumps(stages.names),
        "edgeface.alive": json.dumps(alive_nodes),
    }
    described |= {f"edgeface.{key}": text for key in ("name", "parent") if (text := getattr(model, key))}
    onnx.helper.set_model_props(proto, metadata | described)
    return proto


def _picture_inputs(names: tuple[str, ...]) -> tuple[dict[str, Var], Picture[Var]]:
    """`image` and the named inputs, and the picture that they make."""
    types = {"chroma": Tensor(np.uint8, (2, None, None)), "channels": Tensor(np.int32, (3,))}
    inputs = {name: argument(Optional(types[name])) for name in names}
    if "channels" not in names:
        image = argument(Tensor(np.uint8, ("height", "width")))
        return {"image": image} | inputs, Picture(image, **inputs)
    # It has two axes or three, and ONNX lets only an optional input leave that open.
    image = argument(Optional(Tensor(np.uint8)))
    with unknown_ranks():
        return {"image": image} | inputs, Picture(op.optional_get_element(image), **inputs)
