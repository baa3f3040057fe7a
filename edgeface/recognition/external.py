"""Use somebody else's recognition network as the features, with our landmarks and our measure of quality."""

from itertools import product

import numpy as np
import onnx
from onnx.version_converter import convert_version
from PIL import Image
from spox import Tensor, Var, argument, inline

from edgeface.common.arrays import Floats
from edgeface.comparison import SHIPPED_FEATURES, Thresholds
from edgeface.comparison import unit as normalised
from edgeface.errors import ModelError
from edgeface.graphs.opset import build, op
from edgeface.images import SAMPLE, load_grey
from edgeface.images.pixels import Pixels
from edgeface.recognition.crop import BOXES, IMAGE, Framing, crops_graph, frames_graph
from edgeface.recognition.features import with_metadata
from edgeface.recognition.learned.alignment import (
    ARCFACE_SIDE,
    ARCFACE_TEMPLATE,
    lattice,
    placement_graph,
    sample_graph,
)
from edgeface.recognition.values import floats, integers, reshape, unit
from edgeface.runtime.onnxfile import outline
from edgeface.runtime.session import one_line, start_session

FRAMING = Framing(side=176, reach=1.5)  # about as fine as ArcFace's picture
OPSET = 18
PLANAR, INTERLEAVED = (3, ARCFACE_SIDE, ARCFACE_SIDE), (ARCFACE_SIDE, ARCFACE_SIDE, 3)
# What a network may expect black and white to be.
RANGES = (-1.0, 1.0), (0.0, 255.0), (0.0, 1.0)
# The three faces of the bundled photograph, on which a network is tried.
PROBE_BOXES = np.array([[126, 164, 48, 67], [268, 78, 45, 63], [411, 171, 48, 65]], np.float32)
# Two pictures of one of them must be this much more similar than pictures of two.
LEAST_GAP = 0.3
# For a network whose strangers are at right angles, as those trained with an angular margin are.
# They were set with MobileFaceNet on held-out people, and then made somewhat stricter.
THRESHOLDS, OFFSET = Thresholds(same=0.4, different=0.25, unlike=0.25), 0.26
# Such a network finds the three this similar at most. Any more is taken to hold for all strangers.
USUAL_SIMILARITY = 0.15
# There are no background vectors, so each SVM separates its person from the others and from the origin.
ORIGINS = 200


def wrap_network(data: bytes, label: str, identifier: str) -> tuple[bytes, Floats, float]:
    """The model, the background and the offset of `enrolment.Features`."""
    network = _parse(data, label)
    try:
        network = convert_version(network, OPSET)  # spox leaves this undone inside a loop
        probe = _features(network, None, "probe", THRESHOLDS)
        session = start_session(probe, "features", 1, label)
        vectors = np.array(
            [
                session.run(["vectors"], {"image": image, "boxes": boxes, "levels": levels})[0]
                for levels, (image, boxes) in product(np.array(RANGES, np.float32), _probe_pictures())
            ]
        )
    except ModelError:
        raise
    except Exception as error:  # onnx, spox and onnxruntime share no narrower base
        raise ModelError(f"{label}: the network cannot be run: {one_line(error)}") from error
    del session, probe

    same, other = np.transpose(
        [_similarities(rows) for rows in np.split(np.nan_to_num(vectors), len(RANGES))]
    )
    best = int(np.argmax(same - other))
    if same[best] - other[best] < LEAST_GAP:
        raise ModelError(
            f"{label}: this network does not tell faces apart: pictures of one person have a similarity of "
            f"{same[best]:.2f}, and pictures of different people {other[best]:.2f}"
        )
    floor = max(float(other[best]) - USUAL_SIMILARITY, 0)
    thresholds = Thresholds(*(floor + (1 - floor) * value for value in vars(THRESHOLDS).values()))
    origins = np.zeros((ORIGINS, vectors.shape[-1]), np.float32)
    return (
        _features(network, RANGES[best], identifier, thresholds),
        origins,
        OFFSET + floor * (1 - THRESHOLDS.same),
    )


def _parse(data: bytes, label: str) -> onnx.ModelProto:
    try:
        network, found = onnx.load_from_string(data), outline(data)
    except Exception as error:  # protobuf's DecodeError, or the outline's ValueError
        raise ModelError(f"{label}: not an ONNX file, or a damaged one") from error
    if not found.has_graph or not network.graph.output:
        raise ModelError(f"{label}: not an ONNX file, or a damaged one")
    if found.has_external_data:
        raise ModelError(
            f"{label}: it keeps weights in other files (ONNX external data); save it as one file"
        )
    graph = network.graph
    # Older exporters list the weights among the inputs.
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    shapes = [tuple(d.dim_value or "n" for d in value.type.tensor_type.shape.dim) for value in inputs]
    if [shape[:1] for shape in shapes] not in ([(1,)], [("n",)]) or _layout(inputs[0]) is None:
        raise ModelError(
            f"{label}: a recognition network takes one face of 3x112x112 or 112x112x3, but this one takes "
            + (" and ".join("x".join(map(str, shape)) for shape in shapes) or "nothing")
        )
    graph.ClearField("input")
    graph.input.extend(inputs)
    network.ir_version = max(network.ir_version, 4)  # the first in which weights need not be inputs
    return network


def _layout(value: onnx.ValueInfoProto) -> tuple[int, ...] | None:
    sizes = [dimension.dim_value for dimension in value.type.tensor_type.shape.dim][1:]
    for layout in PLANAR, INTERLEAVED:
        if len(sizes) == 3 and all(size in (0, wanted) for size, wanted in zip(sizes, layout, strict=True)):
            return layout
    return None


def _features(
    network: onnx.ModelProto, levels: tuple[float, float] | None, identifier: str, thresholds: Thresholds
) -> bytes:
    """Without `levels` for black and white, the graph takes them as a third input."""
    inputs = {"image": argument(IMAGE), "boxes": argument(BOXES)}
    ours = inline(onnx.load(SHIPPED_FEATURES))(**inputs)
    if levels is None:
        inputs["levels"] = argument(Tensor(np.float32, (2,)))
    black, white = op.split(floats(levels) if levels else inputs["levels"], num_outputs=2)
    centres, half_sides = frames_graph(inputs["boxes"], FRAMING)
    placements = placement_graph(op.div(op.sub(ours["landmarks"], centres), half_sides), ARCFACE_TEMPLATE)
    crops = crops_graph(inputs["image"], centres, half_sides, FRAMING.side)
    faces = sample_graph(crops, placements, lattice(ARCFACE_SIDE, ARCFACE_SIDE), ARCFACE_TEMPLATE)
    faces = op.add(op.mul(faces, op.div(op.sub(white, black), floats(255))), black)
    length = op.reduce_l2(ours["vectors"], integers(1))  # which says how good the face is
    outputs = ours | {"vectors": op.mul(unit(_one_by_one(network, faces)), length)}
    return bytes(with_metadata(build(inputs, outputs), identifier, thresholds).SerializeToString())


def _one_by_one(network: onnx.ModelProto, faces: Var) -> Var:
    """From grey faces (n, 1, side, side) to (n, dimensions). Many networks take no larger batch than one."""
    (given,), first_output = network.graph.input, network.graph.output[0].name
    dtype, layout = onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type), _layout(given)
    assert layout

    def embed(index: Var, going: Var) -> list[Var]:
        grey = reshape(op.gather(faces, index), 1, *(1 if size == 3 else size for size in layout))
        picture = op.cast(op.expand(grey, integers(1, *layout)), to=dtype)
        return [going, reshape(op.cast(inline(network)(picture)[first_output], to=np.float32), -1)]

    return op.loop(op.gather(op.shape(faces), op.const(np.int64(0))), body=embed)[0]


def _probe_pictures() -> list[tuple[Pixels, Floats]]:
    """The photograph; its mirror image in bands of shadow; and a smaller, paler copy in other bands."""
    grey = load_grey(SAMPLE)
    height, width = grey.shape
    mirrored = PROBE_BOXES.copy()
    mirrored[:, 0] = width - PROBE_BOXES[:, 0] - PROBE_BOXES[:, 2]
    shaded = grey[:, ::-1] * (0.65 + 0.35 * np.sin(np.arange(width) / 16))
    small = np.asarray(Image.fromarray(grey).resize((width * 3 // 4, height * 3 // 4)))
    pale = 255 * (small / 255) ** 0.6 * (0.7 + 0.3 * np.sin(np.arange(len(small)) / 12))[:, None]
    return [
        (grey, PROBE_BOXES),
        (shaded.astype(np.uint8), mirrored),
        (pale.astype(np.uint8), PROBE_BOXES * 0.75),
    ]


def _similarities(vectors: Floats) -> tuple[float, float]:
    """From (pictures, people, dimensions) to the mean cosine within a person, and between people."""
    rows = normalised(vectors.reshape(-1, vectors.shape[-1]))
    person, (first, second) = np.arange(len(rows)) % vectors.shape[1], np.triu_indices(len(rows), 1)
    cosines, same = (rows[first] * rows[second]).sum(axis=1), person[first] == person[second]
    return float(cosines[same].mean()), float(cosines[~same].mean())
