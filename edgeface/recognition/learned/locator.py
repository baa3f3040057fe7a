"""Find five landmarks with one small network, run twice: on the box, then on the face set upright."""

import numpy as np
from spox import Var

from edgeface.graphs.opset import op
from edgeface.recognition.learned.alignment import MIDDLE, lattice, pairs, placement_graph, sample_graph
from edgeface.recognition.learned.network import Network, Window, network_graph
from edgeface.recognition.values import floats, integers, reshape

WINDOW = Window(40, 40, (10, 10, 32, 30))
# The network's answers run from -1 to 1 across its window, as these places of its pixels do.
PLACES = lattice(WINDOW.height, WINDOW.width) / np.float32(WINDOW.width / 2)
# Half of the window's side: at first as a share of the crop's, then in pixels of the aligned face.
FIRST_REACH = 0.85
SECOND_REACH = 32.0


def locate_graph(crops: Var, network: Network) -> Var:
    """Landmarks (n, 5, 2) in the crops."""
    halved = op.average_pool(crops, kernel_shape=[2, 2], strides=[2, 2])
    shape = op.concat([op.shape(crops, end=1), integers(*PLACES.shape, 2)], axis=0)
    grid = op.expand(floats(FIRST_REACH * pairs(PLACES)), shape)
    rough = reshape(network_graph(op.grid_sample(halved, grid), network, WINDOW), -1, 5, 2)

    placements = placement_graph(op.mul(rough, floats(FIRST_REACH)))
    upright = sample_graph(halved, placements, np.float32(SECOND_REACH) * PLACES + MIDDLE)
    fine = reshape(network_graph(upright, network, WINDOW), -1, 5, 2)
    a, centre = op.split(reshape(placements, -1, 2, 2), axis=1, num_outputs=2)
    rotation = op.concat([a, op.matmul(a, floats([[0, 1], [-1, 0]]))], axis=1)
    return op.add(op.matmul(op.mul(fine, floats(SECOND_REACH)), rotation), centre)
