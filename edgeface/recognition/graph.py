"""The gallery of any method but the default: image and boxes -> features -> a score for each person.

Each function here has the numpy function of its name in `classifier`.
"""

from collections.abc import Sequence

import onnx
from spox import Var, argument, inline

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import build, op
from edgeface.recognition.classifier import Classifier, Machines, pair_numbers
from edgeface.recognition.crop import BOXES, IMAGE
from edgeface.recognition.metadata import SLOPE, gallery_metadata
from edgeface.recognition.methods import Method
from edgeface.recognition.values import affine, floats, integers, reshape

# The margin of everyone but the winner of a pairwise tree. Real margins lie between -2 and 1.
KNOCKED_OUT = -9.0


def gallery_model(names: Sequence[str], features: bytes, classifier: Classifier, method: Method) -> bytes:
    inputs, model = {"image": argument(IMAGE), "boxes": argument(BOXES)}, onnx.load_from_string(features)
    outputs = inline(model)(**inputs)
    scores = op.sigmoid(op.mul(classify_graph(outputs["vectors"], classifier), floats(SLOPE)))
    metadata = gallery_metadata(names, {entry.key: entry.value for entry in model.metadata_props}, method)
    gallery = build(inputs, {"scores": reshape(scores, -1, len(names)), **outputs}, metadata)
    return bytes(gallery.SerializeToString())


def outputs_graph(vectors: Var, machines: Machines) -> Var:
    linear = op.matmul(vectors, floats(machines.weights.T))
    count, reduced, dimensions = machines.vectors.shape
    if not reduced:
        return linear
    products = op.matmul(vectors, floats(machines.vectors.reshape(-1, dimensions).T))
    squares = op.mul(reshape(op.mul(products, products), -1, count, reduced), floats(machines.coefficients))
    return op.add(linear, op.reduce_sum(squares, integers(2), keepdims=0))


def margins_graph(vectors: Var, classifier: Classifier) -> Var:
    thresholds = floats(classifier.thresholds + classifier.rise)
    above = op.sub(outputs_graph(vectors, classifier.machines), thresholds)
    return op.reduce_max(op.gather(above, op.const(classifier.views), axis=1), integers(2), keepdims=0)


def winners_graph(vectors: Var, pairs: Floats, people: int) -> Var:
    decisions = affine(vectors, pairs)
    numbers = op.const(pair_numbers(people))
    shape = op.concat([op.shape(vectors, end=1), integers(people)], axis=0)
    left, count = op.expand(integers(*range(people)), shape), people
    while count > 1:
        first, second = (op.gather(left, integers(*range(i, count - 1 + i, 2)), axis=1) for i in (0, 1))
        meetings = op.gather(numbers, op.add(op.mul(first, integers(people)), second))
        won = op.greater(op.gather_elements(decisions, meetings, axis=1), floats(0))
        bye = [op.gather(left, integers(count - 1), axis=1)] if count % 2 else []
        left, count = op.concat([op.where(won, first, second), *bye], axis=1), (count + 1) // 2
    return left


def classify_graph(vectors: Var, classifier: Classifier) -> Var:
    """Margins (n, people). A tree always has a winner, so the winner's own SVM still judges strangers."""
    above, people = margins_graph(vectors, classifier), len(classifier.views)
    if classifier.pairs is None:
        return above
    chosen = op.equal(winners_graph(vectors, classifier.pairs, people), integers(*range(people)))
    return op.where(chosen, above, floats(KNOCKED_OUT))
