"""Fit the component locator to crops with known landmarks."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve
from sklearn.svm import LinearSVC
from spox import Tensor

from edgeface.common.arrays import Floats
from edgeface.recognition.components.locator import (
    CELLS,
    CROPS,
    FILTERS,
    LANDMARKS,
    POSITIONS,
    SCAN,
    TEMPLATE,
    Correction,
    Locator,
    find_components_graph,
    map_graph,
    surroundings_graph,
)
from edgeface.recognition.components.patches import COMPONENT_PLACES, Patches, centring
from export.recognition.compiled import batched

# Faces for each component's SVM, and the wrong positions that each of them gives.
TEMPLATE_FACES = 6000
NEGATIVES = 3
# Turns an SVM's output into log odds.
SHARPNESS = 3.0
# The eyes, nose, cheeks, mouth corners and chin are enough to correct five landmarks.
_GUIDES = COMPONENT_PLACES[[0, 1, 5, 8, 9, 10, 11, 13]]
CORRECTION_PATCHES = tuple(Patches(_GUIDES, extent, 14, 4, FILTERS) for extent in (1.2, 0.9))


def fit_locator(crops: Floats, landmarks: Floats, rng: np.random.Generator) -> Locator:
    """Fit each level to the mistakes of the last. `crops` is (n, 1, SIDE, SIDE), `landmarks` (n, 10)."""
    maps = batched(map_graph, CROPS)(crops)
    places = np.einsum("nl,lcx->cnx", landmarks, centring(COMPONENT_PLACES))
    some = rng.permutation(len(crops))[:TEMPLATE_FACES]
    fitted = [_fit_component(maps[some], truth[some], rng) for truth in places]
    templates, priors = (np.array(part, np.float32) for part in zip(*fitted, strict=True))

    first_level = partial(find_components_graph, templates=templates, priors=priors)
    found = batched(first_level, Tensor(np.float32, (None, *maps.shape[1:])))(maps)
    arrangement, estimates = _regress(found, landmarks, 1e-5)

    corrections = []
    for patches in CORRECTION_PATCHES:
        looks = batched(partial(surroundings_graph, patches=patches), CROPS, LANDMARKS)(crops, estimates)
        weights, steps = _regress(looks, landmarks - estimates, 1e-4)
        weights[-11:-1] += np.eye(10)
        estimates = estimates + steps
        corrections.append(Correction(patches, weights))
    return Locator(templates, priors, arrangement, tuple(corrections))


def _fit_component(maps: Floats, truth: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A linear SVM that tells one component from the rest of its search region, and that region."""
    cell = 2 / CELLS
    distances = np.linalg.norm(truth[:, None] - POSITIONS, axis=2) / cell
    region = np.exp(-(distances**2) / 2).mean(axis=0) + 1e-6
    chances = np.sqrt(region) * (distances > 1.25)
    wrong = np.argsort(rng.exponential(size=chances.shape) / (chances + 1e-12), axis=1)[:, :NEGATIVES]
    rows, columns = np.divmod(np.column_stack([distances.argmin(axis=1), wrong]), SCAN)
    windows = sliding_window_view(maps, (TEMPLATE, TEMPLATE), axis=(2, 3))
    samples = windows[np.arange(len(maps))[:, None], :, rows, columns].reshape(rows.size, -1)
    labels = np.tile(np.arange(NEGATIVES + 1) == 0, len(maps))
    svm = LinearSVC(C=0.02, dual=False, tol=1e-2).fit(samples - samples.mean(axis=0), labels)
    return SHARPNESS * svm.coef_.reshape(-1, TEMPLATE, TEMPLATE), np.log(region) / 2


def _regress(inputs: Floats, targets: Floats, ridge: float) -> tuple[Floats, Floats]:
    """Ridge regression: the weights, with the bias as their last row, and the fitted values."""
    mean = inputs.mean(axis=0)
    centred = inputs - mean
    covariance = (centred.T @ centred / len(inputs)).astype(np.float64) + ridge * np.eye(len(mean))
    slopes = solve(covariance, centred.T @ targets / len(inputs), assume_a="pos")
    weights = np.vstack([slopes, targets.mean(axis=0) - mean @ slopes]).astype(np.float32)
    return weights, inputs @ weights[:-1] + weights[-1]
