"""Adapt a trained model to one site, without the data that it was trained on.

A small kernel expansion joins the model's log odds. It is fitted to correct the site's mistakes and to stay
at zero on the model's prototypes of its training data, so that the rest of the world looks as it did.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from edgeface.common.arrays import Floats
from edgeface.detection.features import mirror_order
from edgeface.detection.fitting.mining import Samples, mine
from edgeface.detection.fitting.scan import WINDOWS_PER_FACE, sample_windows
from edgeface.detection.fitting.subgraphs import compile_proposals, compile_windows
from edgeface.detection.fitting.verifier import cluster_means, odds_of
from edgeface.detection.model import Model, Prototypes
from edgeface.detection.scan import Scan, Stage
from edgeface.detection.verifier import mirror
from edgeface.errors import DataError
from edgeface.images.labelled import Picture
from edgeface.kernels.expansion import Expansion, Kernel, kernel_values
from edgeface.kernels.inputs import total_variance
from edgeface.kernels.reduced_set import rejection_thresholds
from edgeface.training.datasets.unlabelled import log_odds
from edgeface.training.recipe import Recipe
from edgeface.training.site import open_site
from edgeface.training.workers import count_faces, gather, say

SCANS = 4000  # variants of pictures in all
MOST_VARIANTS = 30
VARIATION = 0.25  # a site's own light and angle matter most
VECTORS = 64  # for the faces, and as many for the others
GAMMA_FACTOR = 2.0
SMOOTHNESS = 1e-4
# In log odds from the model's threshold:
FACE_ODDS, OTHER_ODDS = 2.0, -10.0  # where a site's samples should end up, at least
UNLABELLED_FACE_ODDS = 4.0  # a proposal this certain is a face that the labels forgot
LIFTS = (0.25, 1.0, 3.0)  # asked of the reported faces that have no label, in turn until none is lost
KEPT_WEIGHT = 30.0  # of those against the false alarms
ANCHOR = 1.0
FACE_WEIGHT = 0.1  # a missed face against a false alarm: the default threshold is as cautious
MOST_LOOSENING = 0.6  # of a scan's threshold, in SVM margins
MINING_MARGIN = 0.3
MOST_SHIFT = 12.0
LEAST_WINDOWS = LEAST_MISTAKES = 20


def adapt(model: Model, data: Path, recipe: Recipe, nobody: bool = False) -> Model:
    """`data` is a labelled data set, or a folder or video of the site. See `open_site` for `nobody`."""
    with open_site(data, model, recipe.seed, nobody) as site:
        pictures = site.pictures + site.empty
        say(f"Adapting to {len(pictures)} pictures with {count_faces(pictures)} labelled faces.")
        scan = _admit_faces(model, pictures, recipe.seed) if count_faces(pictures) else model.scan
        verifier = model.verifier
        job = partial(
            mine,
            search=scan.search,
            proposals=compile_proposals(_loosened(scan), (verifier.patches, verifier.front_end)),
            strength=VARIATION,
            variants=min(MOST_VARIANTS, max(1, SCANS // len(pictures))),
            most_negatives=12,
        )
        samples = gather("site proposals", job, site.pictures, (recipe.seed, 1))
        samples = samples.take(samples.is_face | (_margins(model, samples) < UNLABELLED_FACE_ODDS))
        samples = Samples.join([samples, gather("empty site", job, site.empty, (recipe.seed, 2))])
        kept = gather("reported faces", job, site.reported, (recipe.seed, 3))
        kept, odds = kept.take(kept.is_face), _margins(model, samples)
        shortfall = np.where(samples.is_face, FACE_ODDS - odds, odds - OTHER_ODDS)
        if not (shortfall > 0).any():
            say("The model already gets this site right.")
            return replace(model, scan=scan)
        for lift in LIFTS:
            correction = _fit_site(model, samples, shortfall, kept, lift, recipe.seed)
            verifier = replace(verifier, sites=(*model.verifier.sites, correction))
            if not (losses := site.losses(replace(model, scan=scan, verifier=verifier))):
                break
        else:
            raise DataError(
                f"adapting would lose a face in {losses[0]}: label it, or if it is none, give --nobody"
            )
        before, after = site.mistakes(model), site.mistakes(replace(model, scan=scan, verifier=verifier))
    if labelled := count_faces(pictures):
        say(f"Missed faces, of the {labelled} labelled: {before.missed} before, {after.missed} after.")
    say(f"False alarms: {before.false_alarms} before, {after.false_alarms} after.")
    prototypes = Prototypes(
        *(
            np.vstack([old, cluster_means(verifier, samples.take(rows), VECTORS, recipe.seed)])
            if rows.any()
            else old
            for old, rows in (
                (model.prototypes.faces, samples.is_face),
                (model.prototypes.others, ~samples.is_face),
            )
        )
    )
    described = json.loads(model.recipe) | {"adaptations": len(verifier.sites)}
    return replace(model, scan=scan, verifier=verifier, prototypes=prototypes, recipe=json.dumps(described))


def _margins(model: Model, samples: Samples) -> Floats:
    """Log odds from the model's threshold."""
    if not len(samples.yaw):
        return np.zeros(0, np.float32)
    return odds_of(model.verifier, samples) - np.float32(log_odds(model.threshold))


def _admit_faces(model: Model, pictures: Sequence[Picture], seed: int) -> Scan:
    """Lower the scan's thresholds until the site's faces pass as often as the training faces did."""
    job = partial(
        sample_windows,
        search=model.scan.search,
        windows=compile_windows(model.scan.search),
        strength=VARIATION,
        variants=min(MOST_VARIANTS, max(1, SCANS // (WINDOWS_PER_FACE * len(pictures)))),
    )
    windows = gather("site windows", job, pictures, (seed, 0))
    if windows.is_face.sum() < LEAST_WINDOWS:
        return model.scan
    stages = []
    for stage, keep in zip(model.scan.stages, json.loads(model.recipe)["scan"]["keep"], strict=True):
        wanted = rejection_thresholds([stage.machine], windows.descriptors[windows.is_face], keep)[0]
        threshold = np.clip(wanted, stage.threshold - MOST_LOOSENING, stage.threshold)
        stages.append(Stage(stage.machine, float(threshold)))
    return replace(model.scan, stages=tuple(stages))


def _loosened(scan: Scan) -> Scan:
    """What nearly passes today will pass in tomorrow's light."""
    stages = (Stage(stage.machine, stage.threshold - MINING_MARGIN) for stage in scan.stages)
    return replace(scan, stages=tuple(stages))


def _fit_site(
    model: Model, samples: Samples, shortfall: Floats, kept: Samples, lift: float, seed: int
) -> Expansion:
    """A squared-hinge machine on means of the site's mistakes. Each must move by its `shortfall`.

    The `kept` faces must rise by `lift`, so that they do not sink with the false alarms around them.
    """
    verifier, prototypes = model.verifier, model.prototypes
    wrong = [(shortfall > 0) & rows for rows in (samples.is_face, ~samples.is_face)]
    parts = (*map(samples.take, wrong), kept)
    vectors = np.vstack([cluster_means(verifier, part, VECTORS, seed) for part in parts if len(part.yaw)])
    shares = np.where(samples.is_face, *(1 / max(rows.sum(), LEAST_MISTAKES) for rows in wrong))
    shares[samples.is_face] *= FACE_WEIGHT
    shares = np.append(shares, np.full(len(kept.yaw), KEPT_WEIGHT / max(len(kept.yaw), 1)))
    samples, shortfall = Samples.join([samples, kept]), np.append(shortfall, np.full(len(kept.yaw), lift))
    kernel = Kernel("rbf", GAMMA_FACTOR / total_variance(np.vstack([prototypes.faces, prototypes.others])))

    oriented = mirror(
        verifier.side, mirror_order(verifier.front_end, verifier.patches.size), samples.descriptors
    )[0]
    x = np.vstack([oriented, prototypes.faces, prototypes.others]).astype(float)
    anchored = np.arange(len(x) - len(oriented)) < len(prototypes.faces)
    signs = np.where(np.concatenate([samples.is_face, anchored]), 1.0, -1.0)
    needed = np.concatenate([np.minimum(shortfall, MOST_SHIFT), np.zeros(len(anchored))])
    shares = np.concatenate([shares, np.full(len(anchored), ANCHOR / len(anchored))])

    # In these coordinates the squared length of the coefficients is the function's norm.
    spectrum, basis = np.linalg.eigh(kernel_values(kernel, vectors.astype(float), vectors.astype(float)))
    whitening = basis / np.sqrt(spectrum + 1e-3)
    pushes = signs[:, None] * (kernel_values(kernel, vectors.astype(float), x) @ whitening)

    def cost(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        missing = np.maximum(needed - pushes @ coefficients, 0)
        value = shares @ missing**2 + SMOOTHNESS * coefficients @ coefficients
        return value, 2 * (SMOOTHNESS * coefficients - (shares * missing) @ pushes)

    coefficients = minimize(cost, np.zeros(len(vectors)), jac=True, method="L-BFGS-B").x
    return Expansion(kernel, vectors, (whitening @ coefficients)[:, None], np.zeros(1))
