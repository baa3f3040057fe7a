"""Find the facial components in a crop: the two levels of Heisele, Ho and Poggio, then small corrections."""

from dataclasses import dataclass

import numpy as np
from spox import Tensor, Var

from edgeface.common.arrays import Floats
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored
from edgeface.recognition.components.patches import Patches, cells_graph, describe_graph, orientation_filters
from edgeface.recognition.crop import Framing
from edgeface.recognition.values import affine, floats, integers, reshape

SIDE = 80
FRAMING = Framing(SIDE, SIDE / 56)  # the training faces are at most 56 px high
CROPS = Tensor(np.float32, (None, 1, SIDE, SIDE))
LANDMARKS = Tensor(np.float32, (None, 10))

# The first level scans a map of CELLS x CELLS cells with classifiers that see TEMPLATE x TEMPLATE of them.
CELLS = 20
TEMPLATE = 5
SCAN = CELLS - TEMPLATE + 1
FILTERS = orientation_filters(8)

_steps = ((np.arange(SCAN) + TEMPLATE / 2) / CELLS * 2 - 1) * (SIDE - 2) / SIDE
POSITIONS = np.stack(np.meshgrid(_steps, _steps), axis=-1).reshape(-1, 2).astype(np.float32)


@Stored("correction")
@dataclass(frozen=True)
class Correction:
    """A linear step from the look of the components, where they are thought to be, to better landmarks."""

    patches: Patches
    weights: Floats  # (patches * size + 10 + 1, 10); the last row is the bias


@Stored("component locator")
@dataclass(frozen=True)
class Locator:
    templates: Floats  # (components, channels, TEMPLATE, TEMPLATE) a linear SVM for each component
    priors: Floats  # (components, SCAN * SCAN) its bias, plus the log of how often it lies at each position
    arrangement: Floats  # (components * 5 + 1, 10)
    corrections: tuple[Correction, ...]


def map_graph(crops: Var) -> Var:
    return cells_graph(crops, SIDE, CELLS, FILTERS)


def find_components_graph(maps: Var, templates: Floats, priors: Floats) -> Var:
    """First level. For each component x, y, its certainty, and x and y times that: (n, components * 5).

    A position is the mean under the softmax of the classifier's outputs, which is finer than a cell.
    """
    outputs = reshape(op.conv(maps, floats(templates)), -1, len(templates), SCAN**2)
    belief = op.softmax(op.add(outputs, floats(priors)))
    positions = op.matmul(belief, floats(POSITIONS))
    certainty = op.reduce_l2(belief, integers(2))
    found = op.concat([positions, certainty, op.mul(positions, certainty)], axis=2)
    return reshape(found, -1, len(templates) * 5)


def surroundings_graph(crops: Var, landmarks: Var, patches: Patches) -> Var:
    looks = reshape(describe_graph(crops, landmarks, patches), -1, len(patches.places) * patches.size)
    return op.concat([looks, landmarks], axis=1)


def locate_graph(crops: Var, locator: Locator) -> Var:
    """Landmarks (n, 10) in the crops.

    The second level weighs all components against each other, so one that is hidden or found in a place that
    no face allows is overruled by the rest.
    """
    found = find_components_graph(map_graph(crops), locator.templates, locator.priors)
    landmarks = affine(found, locator.arrangement)
    for correction in locator.corrections:
        landmarks = affine(surroundings_graph(crops, landmarks, correction.patches), correction.weights)
    return landmarks
