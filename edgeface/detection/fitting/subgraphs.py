"""Parts of the real graph, compiled, so that training sees exactly what the device will."""

import numpy as np
from spox import Tensor, Var, argument

from edgeface.detection import scan
from edgeface.detection.features import FrontEnd, describe_graph
from edgeface.detection.model import shorter_side_graph
from edgeface.detection.patches import PatchSampler
from edgeface.detection.pyramid import NO_LIMIT, Limits
from edgeface.detection.sampling import Picture
from edgeface.detection.terms import floats, pick
from edgeface.detection.windows import SearchResult
from edgeface.graphs.compiled import Compiled
from edgeface.graphs.opset import op

# How the verifier sees a proposal.
PatchEncoder = tuple[PatchSampler, FrontEnd]


def compile_windows(search: scan.Search) -> Compiled:
    """Image, chroma, min_size -> each window's `descriptor`, `anchor`, and nominal `box` in the picture."""
    inputs, searched = _searched(search)
    descriptors, anchors = searched.windows
    nominal = pick(anchors, 0, 1, 2, 2)
    box = searched.to_picture(nominal, nominal)
    return Compiled(inputs, {"descriptor": descriptors, "anchor": anchors, "box": box})


def compile_proposals(parts: scan.Scan, view: PatchEncoder | None = None) -> Compiled:
    """Image, chroma, min_size -> each proposal's `box` (centre, width, height), `rotation` and `score`.

    With the verifier's `view`, also its `descriptor`. Without, the proposals are not thinned, and
    `descriptor` is the window's.
    """
    inputs, searched = _searched(parts.search)
    alive = searched.windows
    for stage in parts.stages:
        alive, scores = scan.reject_graph(stage, alive)
    if view:
        sampler, front_end = view
        found = scan.propose_graph(parts, searched, alive, scores)
        descriptors = describe_graph(front_end, sampler.cut_graph(searched.planes, found))
    else:
        found, descriptors = scan.place_graph(parts, alive, scores), alive.descriptors
    box = searched.to_picture(found.boxes, found.boxes)
    return Compiled(
        inputs, {"box": box, "rotation": found.rotations, "score": found.scores, "descriptor": descriptors}
    )


def _searched(search: scan.Search) -> tuple[dict[str, Var], SearchResult[Var]]:
    image, chroma = argument(Tensor(np.uint8, (None, None))), argument(Tensor(np.uint8, (2, None, None)))
    min_size, picture = argument(Tensor(np.float32, ())), Picture(image, op.optional(chroma))
    searched = search.run_graph(picture, Limits(min_size, floats(NO_LIMIT), shorter_side_graph(image)))
    return {"image": image, "chroma": chroma, "min_size": min_size}, searched
