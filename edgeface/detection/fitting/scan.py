"""Fit the scan's reduced sets, their thresholds and the placement of proposals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.svm import SVC

from edgeface.common.arrays import Floats
from edgeface.detection.fitting.mining import Samples, Variant, vary
from edgeface.detection.fitting.readouts import regress
from edgeface.detection.fitting.recipes import ScanRecipe
from edgeface.detection.scan import Scan, Search, Stage
from edgeface.graphs.compiled import Compiled
from edgeface.images.labelled import Picture
from edgeface.kernels import ReducedSetClassifier
from edgeface.kernels.expansion import Expansion, expand
from edgeface.kernels.inputs import total_variance
from edgeface.kernels.reduced_set import rejection_thresholds
from edgeface.kernels.reduction import reduce_expansion

WINDOWS_PER_FACE = 3  # about so many answer for one
NEGATIVES = 8  # random windows from a variant of a picture
MINING_SHARE = 0.02  # of random windows, at least, pass a loosened scan


def sample_windows(
    pictures: Sequence[Picture],
    seed: Sequence[int],
    search: Search,
    windows: Compiled,
    strength: float,
    variants: int,
) -> Samples:
    """Windows on faces and random ones elsewhere. `moves` holds what `Scan.placement` should give."""
    rng, parts = np.random.default_rng(seed), []
    for variant in vary(pictures, search, variants, strength, rng):
        found = variant.run(windows)
        moves, background = window_targets(variant, found["box"], found["anchor"])
        others = rng.permutation(np.flatnonzero(background))[:NEGATIVES]
        rows = np.concatenate([np.flatnonzero(~np.isnan(moves[:, 0])), others])
        unknown = np.full(len(rows), np.nan, np.float32)
        parts.append(Samples(found["descriptor"][rows], unknown[:, None], moves[rows], unknown))
    return Samples.join(parts)


def window_targets(variant: Variant, boxes: Floats, anchors: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The moves (n, 4) of the windows that answer for a face, else NaN, and which are near no face."""
    moves, background = np.full((len(boxes), 4), np.nan, np.float32), np.ones(len(boxes), bool)
    least, most = (anchors[:, 3:] / anchors[:, 2:3]).T
    for box, roll, ignore in zip(variant.boxes, variant.roll, variant.ignore, strict=True):
        shift, height = (box[:2] - boxes[:, :2]) / boxes[:, 3:], box[3] / boxes[:, 3]  # in nominal heights
        distance = np.maximum(*np.abs(shift).T)
        background &= (
            (distance > np.maximum(0.45 * height, 0.4)) | (height < 0.6 * least) | (height > 1.4 * most)
        )
        sought = not ignore and box[3] >= variant.min_size
        if sought and (box[:2] > 0).all() and (box[:2] < variant.grey.shape[::-1]).all():
            rows = (distance <= np.clip(0.17 * height, 0.18, 0.45)) & (height >= least) & (height <= most)
            moves[rows] = np.column_stack([shift[rows], np.log(height[rows]), np.full(rows.sum(), roll)])
    return moves, background & np.isnan(moves[:, 0])


def at_most(rows: Floats, count: int, rng: np.random.Generator) -> Floats:
    return rows[rng.permutation(len(rows))[:count]]


def fit_scan(
    search: Search, windows: Samples, mined: Samples, held_out: Samples, recipe: ScanRecipe, seed: int
) -> Scan:
    """An SVM between face windows and others, reduced to stages."""
    rng = np.random.default_rng(seed)
    positives = at_most(windows.descriptors[windows.is_face], recipe.samples, rng)
    hard = at_most(mined.descriptors[~mined.is_face], 2 * recipe.samples // 3, rng)
    easy = at_most(windows.descriptors[~windows.is_face], recipe.samples - len(hard), rng)
    x = np.vstack([positives, hard, easy])
    svc = SVC(C=recipe.penalty, gamma=recipe.gamma_factor / total_variance(x), cache_size=1000)
    reduced = ReducedSetClassifier(svc, stages=recipe.vectors, float16=True, random_state=seed)
    reduced.fit(x, np.arange(len(x)) < len(positives))
    faces = windows.take(windows.is_face)
    return Scan(search, _stages(reduced.stages_, held_out, recipe), regress(faces.descriptors, faces.moves))


def keep_stages(
    tuned: Expansion, windows: Samples, held_out: Samples, recipe: ScanRecipe, seed: int
) -> tuple[Stage, ...]:
    """The reduced set that the filters were tuned through is the last stage, and is reduced to the others."""
    earlier: Sequence[Expansion] = ()
    if counts := recipe.vectors[:-1]:
        probes, random = windows.descriptors.astype(float), np.random.RandomState(seed)
        earlier = reduce_expansion(tuned, probes, counts, tuning_steps=100, float16=True, random=random)
    return _stages([*earlier, tuned], held_out, recipe)


def _stages(machines: Sequence[Expansion], held_out: Samples, recipe: ScanRecipe) -> tuple[Stage, ...]:
    """Held-out faces set the thresholds."""
    stages, alive = [], held_out.descriptors[held_out.is_face]
    for machine, keep in zip(machines, recipe.keep, strict=True):
        stages.append(Stage(machine, float(rejection_thresholds([machine], alive, keep)[0])))
        alive = alive[expand(machine, alive)[:, 0] >= stages[-1].threshold]
    return tuple(stages)


def loosen(scan: Scan, windows: Samples) -> Scan:
    """The last stage alone, with a threshold that gives hard negatives even from a few clean pictures."""
    last = scan.stages[-1]
    scores = expand(last.machine, windows.descriptors[~windows.is_face])
    threshold = min(last.threshold, float(np.quantile(scores, 1 - MINING_SHARE)))
    return replace(scan, stages=(Stage(last.machine, threshold),))
