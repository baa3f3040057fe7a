"""From a crop to a short vector, in which pictures of one person lie close, and to the face's quality.

The network's last output is the quality: how near it expects its vector to be to that of a good picture.
"""

import numpy as np
import onnx
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.comparison import Thresholds
from edgeface.graphs.opset import op
from edgeface.recognition.features import features_model
from edgeface.recognition.learned.alignment import FRAMING, lattice, placement_graph, sample_graph
from edgeface.recognition.learned.locator import locate_graph
from edgeface.recognition.learned.network import Network, Window, network_graph
from edgeface.recognition.values import floats, integers, reshape, unit

WINDOW = Window(64, 56, (16, 12, 56, 44))
PLACES = lattice(WINDOW.height, WINDOW.width) * np.float32(0.9)  # a little finer than the aligned pixels
# A vector's length rises in a line from SHORTEST at a quality of 0 to 1 at GOOD_QUALITY.
SHORTEST, GOOD_QUALITY = 0.45, 0.47


def outputs_graph(crops: Var, landmarks: Var, network: Network) -> Var:
    return network_graph(sample_graph(crops, placement_graph(landmarks), PLACES), network, WINDOW)


def embed(outputs: Floats) -> tuple[Floats, Floats]:
    """Vectors (n, dimensions) and quality (n,)."""
    vectors, quality = outputs[:, :-1], outputs[:, -1].clip(0, 1)
    lengths = np.interp(quality, (0, GOOD_QUALITY), (SHORTEST, 1)) / np.linalg.norm(vectors, axis=1)
    return (vectors * lengths[:, None]).astype(np.float32), quality


def embed_graph(outputs: Var, dimensions: int) -> tuple[Var, Var]:
    vectors, last = op.split(outputs, integers(dimensions, 1), axis=1)
    quality = op.clip(last, floats(0), floats(1))
    lengths = op.hard_sigmoid(quality, alpha=(1 - SHORTEST) / GOOD_QUALITY, beta=SHORTEST)
    return op.mul(unit(vectors), lengths), reshape(quality, -1)


def learned_model(locator: Network, network: Network, thresholds: Thresholds) -> onnx.ModelProto:
    def describe(crops: Var) -> tuple[Var, Var, Var]:
        landmarks = locate_graph(crops, locator)
        return landmarks, *embed_graph(outputs_graph(crops, landmarks, network), len(network.bias) - 1)

    return features_model(describe, FRAMING, thresholds)
