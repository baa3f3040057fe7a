"""The whole detector: its parameters, the numpy reference, and the graph that must agree with it."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray
from spox import Optional, Tensor, Var, argument

from edgeface.common.arrays import Floats
from edgeface.detection import reporting, rescoring, scan, verifier
from edgeface.detection.features import Planes, describe, describe_graph
from edgeface.detection.migrations import detector_1_to_2
from edgeface.detection.one_pass import OnePassSearch
from edgeface.detection.pyramid import NO_LIMIT, Limits, default_min_size, default_min_size_graph
from edgeface.detection.reporting import Found, Reporting
from edgeface.detection.rescoring import Rescoring
from edgeface.detection.scan import Scan, Search
from edgeface.detection.stages import Stages
from edgeface.detection.terms import floats
from edgeface.detection.verifier import Verifier
from edgeface.graphs.constants import share_constants
from edgeface.graphs.opset import build, op
from edgeface.graphs.parts import Stored
from edgeface.images.noise import denoise

NEUTRAL = 128  # the chroma of grey


@Stored("prototypes")
@dataclass(frozen=True)
class Prototypes:
    """Means of many turned descriptors. They stand in for the training data when a model is adapted."""

    faces: Floats  # (m, d)
    others: Floats  # (m, d)


@Stored("detector", migrations=(detector_1_to_2,))
@dataclass(frozen=True)
class Model:
    scan: Scan
    verifier: Verifier
    rescoring: Rescoring | None
    reporting: Reporting
    threshold: float  # the default
    prototypes: Prototypes
    recipe: str  # JSON


def as_shown(search: Search, grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """What `Detector` gives a graph with this search."""
    return denoise(grey) if isinstance(search, OnePassSearch) else grey


def float_planes(image: NDArray[np.uint8], chroma: NDArray[np.uint8] | None = None) -> Planes[Floats]:
    """`chroma` (2, any, any) holds Cb and Cr."""
    colour = np.zeros((2, 1, 1), np.float32) if chroma is None else chroma.astype(np.float32) - NEUTRAL
    return Planes(image.astype(np.float32)[None, None], colour[None])


def float_planes_graph(image: Var, chroma: Var) -> Planes[Var]:
    grey = op.cast(op.unsqueeze(image, op.const([0, 1])), to=np.float32)
    return Planes(grey, op.sub(op.cast(op.unsqueeze(chroma, op.const([0])), to=np.float32), floats(NEUTRAL)))


def shorter_side_graph(image: Var) -> Var:
    return op.reduce_min(op.cast(op.shape(image), to=np.float32), keepdims=0)


def detect(
    model: Model,
    image: NDArray[np.uint8],
    min_size: float | None = None,
    max_size: float = NO_LIMIT,
    threshold: float | None = None,
    chroma: NDArray[np.uint8] | None = None,
) -> Found[Floats]:
    """The numpy reference."""
    search, judges = model.scan.search, model.verifier
    min_size = default_min_size(search.sizes, min(image.shape), max_size) if min_size is None else min_size
    limits = Limits(min_size, max_size, float(min(image.shape)))
    searched = search.run(float_planes(image, chroma), limits)
    alive = searched.windows
    for stage in model.scan.stages:
        alive, scores = scan.reject(stage, alive)
    places, scores = scan.propose(model.scan, searched, alive, scores)
    verdicts = verifier.judge(
        judges, describe(judges.front_end, judges.patches.cut(searched.planes, places)), scores
    )
    corrected = verifier.correct(places, verdicts.moves)
    whole = corrected._replace(boxes=searched.to_picture(corrected.boxes, places.boxes))
    candidates = reporting.choose(model.reporting, whole, verdicts)
    if model.rescoring:
        doubtful, again = rescoring.doubtful(model.rescoring, candidates), scan.Proposals(corrected, scores)
        candidates = rescoring.rescore(model.rescoring, judges, searched.planes, again, candidates, doubtful)
    threshold = model.threshold if threshold is None else threshold
    return reporting.report(model.reporting, image, candidates, limits, threshold)


def detect_graph(model: Model, metadata: dict[str, str]) -> onnx.ModelProto:
    image = argument(Tensor(np.uint8, ("height", "width")))
    options = {
        name: argument(Optional(Tensor(np.float32, ()))) for name in ("min_size", "max_size", "threshold")
    }
    search, judges, stages = model.scan.search, model.verifier, Stages()

    side, max_size = shorter_side_graph(image), _given_or(options["max_size"], lambda: floats(NO_LIMIT))
    min_size = _given_or(options["min_size"], lambda: default_min_size_graph(search.sizes, side, max_size))
    chroma = op.const(np.full((2, 1, 1), NEUTRAL, np.uint8))
    if isinstance(search, OnePassSearch):
        options["chroma"] = argument(Optional(Tensor(np.uint8, (2, None, None))))
        chroma = _given_or(options["chroma"], lambda: chroma)
    limits = Limits(min_size, max_size, side)
    searched = search.run_graph(float_planes_graph(image, chroma), limits)
    stages.end("pyramid", [searched.scaled])

    alive = searched.windows
    stages.end("scan_filters", alive, alive=("windows", alive.descriptors))
    for number, stage in enumerate(model.scan.stages, 1):
        alive, scores = scan.reject_graph(stage, alive)
        name = f"reduced_set_{number}"
        stages.end(name, [*alive, scores], alive=(name, alive.descriptors))
    places, scores = scan.propose_graph(model.scan, searched, alive, scores)
    stages.end("proposals", [*places, scores], alive=("proposals", scores))

    patches = judges.patches.cut_graph(searched.planes, places)
    stages.end("patches", [plane for plane in patches if plane is not None])
    descriptors = describe_graph(judges.front_end, patches)
    stages.end("verifier_filters", [descriptors])
    verdicts = verifier.judge_graph(judges, descriptors, scores)
    stages.end("fused_machine", verdicts)

    corrected = verifier.correct_graph(places, verdicts.moves)
    whole = corrected._replace(boxes=searched.to_picture(corrected.boxes, places.boxes))
    candidates = reporting.choose_graph(model.reporting, whole, verdicts)
    if model.rescoring:
        doubtful, again = (
            rescoring.doubtful_graph(model.rescoring, candidates),
            scan.Proposals(corrected, scores),
        )
        candidates = rescoring.rescore_graph(
            model.rescoring, judges, searched.planes, again, candidates, doubtful
        )
        stages.end("rescoring", candidates)
    threshold = _given_or(options["threshold"], lambda: floats(model.threshold))
    found = reporting.report_graph(model.reporting, image, candidates, limits, threshold)
    stages.end("faces", found, alive=("faces", found.boxes))

    proto = build({"image": image, **options}, found._asdict() | stages.markers)
    alive_nodes = stages.name_nodes(proto.graph)
    share_constants(proto.graph)
    described = {
        "edgeface.threshold": repr(model.threshold),
        "edgeface.smallest_face": repr(search.sizes.smallest_face),
        "edgeface.recipe": model.recipe,
        "edgeface.stages": json.dumps(stages.names),
        "edgeface.alive": json.dumps(alive_nodes),
    }
    onnx.helper.set_model_props(proto, metadata | described)
    return proto


def _given_or(option: Var, default: Callable[[], Var]) -> Var:
    """An initializer as default would print a warning at every load."""
    return op.if_(
        op.optional_has_element(option),
        then_branch=lambda: [op.optional_get_element(option)],
        else_branch=lambda: [op.identity(default())],
    )[0]
