"""Fit the last step: a projection that discounts how one person's pictures vary, folded into the readout."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.comparison import unit
from edgeface.recognition.learned.alignment import CROPS
from edgeface.recognition.learned.embedding import outputs_graph
from edgeface.recognition.learned.locator import locate_graph
from edgeface.recognition.learned.network import Network
from export.recognition.compiled import batched
from export.recognition.components.projection import scatter
from export.recognition.distillation import QUALITY_SCALE
from export.recognition.faces import Faces, person_means

# Added to the scatter within people, as a share of its mean variance.
RIDGE = 0.4
# How much of the scatter between people, and of the studio's, is discounted too.
BETWEEN, STUDIO = 1.0, 1.0
# Taken from the network's forecast, so that heavy blur falls under `comparison.POOR_QUALITY`.
QUALITY_SHIFT = 0.13


def network_outputs(faces: Faces, locator: Network, network: Network) -> Floats:
    """With landmarks from the locator, as on the device."""
    run = batched(lambda crops: outputs_graph(crops, locate_graph(crops, locator), network), CROPS)
    return run(faces.crops[:, None])


def fit_projection(
    outputs: Floats, persons: NDArray[np.str_], studio: Floats, sitters: NDArray[np.str_]
) -> tuple[Floats, Floats]:
    """The centre and the matrix that whiten, in part, the vectors among the network's outputs.

    `studio` has other people at one camera, in set poses. Without it, strangers there look alike.
    """
    centre = outputs[:, :-1].mean(axis=0)
    rows, posed = (unit(each[:, :-1] - centre) for each in (outputs, studio))
    means = person_means(rows, persons)
    nuisance = scatter(posed - person_means(posed, sitters)) + scatter(posed.mean(axis=0)[None])
    within = scatter(rows - means) + BETWEEN * scatter(means) + STUDIO * nuisance
    values, axes = np.linalg.eigh(within + RIDGE * within.diagonal().mean() * np.eye(len(within)))
    return centre, ((axes / np.sqrt(values / values.mean())) @ axes.T).astype(np.float32)


def projected(network: Network, centre: Floats, matrix: Floats) -> Network:
    rows = np.vstack(
        [network.weights, network.bias - np.append(centre, np.float32(QUALITY_SHIFT * QUALITY_SCALE))]
    )
    rows = np.column_stack([rows[:, :-1] @ matrix, rows[:, -1] / np.float32(QUALITY_SCALE)])
    return replace(network, weights=rows[:-1], bias=rows[-1])
