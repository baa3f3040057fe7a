"""Fit the verifier: the fused machine, its read-outs, and the calibration of its scores."""

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import MiniBatchKMeans

from edgeface.common.arrays import Floats
from edgeface.detection.features import FilterBank, mirror_order
from edgeface.detection.fitting.mining import Samples
from edgeface.detection.fitting.readouts import discriminant, log_odds, regress
from edgeface.detection.fitting.recipes import VerifierRecipe
from edgeface.detection.fitting.subgraphs import PatchEncoder
from edgeface.detection.model import Prototypes
from edgeface.detection.terms import Linear, read_out
from edgeface.detection.verifier import Verifier, emphasised, mirror, predict
from edgeface.kernels import FusedKernelClassifier, ReducedKernelPCA
from edgeface.kernels.evidence import FusedMachine, evidence
from edgeface.kernels.inputs import round_to_float16

VIEWS = 10  # 0, 10, ... 90 degrees
NO_FACE = VIEWS
HARD_FACES, HARD_OTHERS = 0.2, 0.5  # the share of each class that the last machine's worst mistakes take
BEND, SLOPES = 30, np.arange(1, 1.42, 0.05)  # degrees past which the yaw read-out steepens, and by how much
EMPHASIS = 4.0  # the variance of the emphasised direction, to that of all the descriptor
PRIOR_FACES = 1000  # that a tuned correction counts for
THRESHOLD_RANGE = (0.5, 0.99)
FACE_PROTOTYPES, OTHER_PROTOTYPES = 1000, 300
LEAST_MEMBERS = 5  # of a prototype, so that it is no one sample


def odds_of(verifier: Verifier, samples: Samples) -> Floats:
    return predict(verifier, samples.descriptors, samples.scores).odds[:, 0]


def choose_rows(
    labels: NDArray[np.intp], wrongness: Floats | None, recipe: VerifierRecipe, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Each class's quota. Once there is a machine, its worst mistakes make up a part of each."""
    chosen = []
    for label in range(NO_FACE + 1):
        quota, share = (
            (recipe.non_faces, HARD_OTHERS) if label == NO_FACE else (recipe.faces_per_view, HARD_FACES)
        )
        rows = rng.permutation(np.flatnonzero(labels == label))
        if wrongness is not None:
            hardest = rows[np.argsort(-wrongness[rows], kind="stable")[: int(share * quota)]]
            rows = np.concatenate([hardest, rows[~np.isin(rows, hardest)]])
        chosen.append(rows[:quota])
    return np.concatenate(chosen)


def fused_classifier(recipe: VerifierRecipe, seed: int) -> FusedKernelClassifier:
    kpca = ReducedKernelPCA(
        recipe.components,
        n_vectors=recipe.kpca_vectors or None,
        kernel=recipe.kernel,
        gamma=recipe.poly_gamma if recipe.kernel == "poly" else None,
        gamma_factor=recipe.gamma_factor,
        coef0=recipe.poly_coef0,
        degree=recipe.poly_degree,
    )
    return FusedKernelClassifier(
        kpca,
        C=recipe.penalty,
        gamma_factor=recipe.svm_gamma_factor,
        n_vectors=recipe.svm_vectors or None,
        background=NO_FACE,
        background_share=recipe.background_share,
        max_basis=recipe.basis,
        classes=range(NO_FACE + 1),
        tuning_steps=recipe.tuning_steps,
        float16=True,
        random_state=seed,
    )


def fit_verifier(
    view: PatchEncoder,
    samples: Samples,
    held_out: Samples,
    earlier: Verifier | None,
    recipe: VerifierRecipe,
    seed: int,
    tuned: FusedMachine | None = None,
    prior: Linear | None = None,
) -> Verifier:
    """`tuned` is the machine that the filters were tuned through, and `prior` their own correction."""
    patches, front_end = view
    order, is_face = mirror_order(front_end, patches.size), samples.is_face
    faces = samples.take(is_face)

    # Fitted to the part of a descriptor that mirroring negates, the rough yaw is negated too.
    odd = regress(faces.descriptors - faces.descriptors[:, order], faces.yaw[:, None], intercept=False)
    side = Linear(odd.weights - odd.weights[order], odd.bias)
    oriented, rough = mirror(side, order, samples.descriptors)
    signs = np.where(rough[is_face] < 0, np.float32(-1), np.float32(1))
    yaw, moves = signs * faces.yaw[:, None], np.hstack([signs * faces.moves[:, :1], faces.moves[:, 1:]])

    labels = np.full(len(oriented), NO_FACE)
    labels[is_face] = np.clip(np.rint(yaw[:, 0] / 10), 0, VIEWS - 1)
    wrongness = None if earlier is None else odds_of(earlier, samples) * np.where(is_face, -1, 1)
    rows = choose_rows(labels, wrongness, recipe, np.random.default_rng(seed))
    emphasis = fit_emphasis(oriented, samples, tuned) if isinstance(front_end, FilterBank) else None
    given = emphasised(emphasis, oriented)
    machine = fused_classifier(recipe, seed).fit(given[rows], labels[rows]).machine_

    votes = evidence(machine, given[is_face]).astype(np.float32)
    degrees = fit_yaw(np.hstack([votes, np.abs(rough[is_face])]), yaw, labels[is_face])

    # Neighbouring views split the vote, so a face is scored by the evidence against its being none.
    votes = evidence(machine, emphasised(emphasis, mirror(side, order, held_out.descriptors)[0]))
    directions = np.eye(NO_FACE + 2, dtype=np.float32)[:, NO_FACE:]
    odds = log_odds(np.hstack([votes.astype(np.float32), held_out.scores]), held_out.is_face, directions)
    correction = fit_correction(oriented[is_face], moves, prior)
    return Verifier(patches, front_end, side, machine, odds, degrees, correction, emphasis=emphasis)


def fit_correction(oriented: Floats, moves: Floats, prior: Linear | None) -> Linear:
    """A few faces suffice to move the prior to their labels' kind of box, but not to fit one afresh."""
    if not prior:
        return regress(oriented, moves)
    change = regress(oriented, moves - read_out(prior, oriented), PRIOR_FACES)
    return Linear(prior.weights + change.weights, prior.bias + change.bias)


def fit_emphasis(oriented: Floats, samples: Samples, tuned: FusedMachine | None) -> Linear:
    """A tuned machine is imitated, since it has learned to rank doubtful faces too."""
    if tuned:
        direction = regress(oriented, -evidence(tuned, oriented)[:, NO_FACE:].astype(np.float32)).weights
    else:
        direction = discriminant(oriented, samples.scores, samples.is_face)
    gain = np.sqrt(EMPHASIS * oriented.var(axis=0).sum() / ((oriented @ direction).var() + 1e-12))
    weights = round_to_float16(gain * direction).astype(np.float32)
    return Linear(weights, -oriented.mean(axis=0) @ weights)


def fit_yaw(x: Floats, yaw: Floats, views: NDArray[np.intp]) -> Linear:
    """A line, and a steeper one for turned heads, which are rare and so pulled towards the front.

    The slope is the one that leaves the views past the bend unbiased, each counting alike.
    """
    line = regress(x, yaw, shrinkage=0.1)
    plain = read_out(line, x)
    errors = np.minimum(plain + (SLOPES - 1) * np.maximum(plain - BEND, 0), 90) - yaw
    bias = (10 * views > BEND) / np.bincount(views)[views] @ errors
    slopes = np.array([1, SLOPES[np.abs(bias).argmin()]], np.float32)
    return Linear(line.weights * slopes, (line.bias - BEND) * slopes + BEND)


def default_threshold(verifier: Verifier, held_out: Samples, false_alarms: float) -> float:
    """The score that lets this many held-out non-faces through, kept within `THRESHOLD_RANGE`."""
    odds = np.sort(odds_of(verifier, held_out.take(~held_out.is_face)))[::-1]
    score = 1 / (1 + np.exp(-float(odds[min(int(false_alarms), len(odds) - 1)])))
    return round(float(np.clip(score, *THRESHOLD_RANGE)), 2)


def cluster_means(verifier: Verifier, samples: Samples, count: int, seed: int) -> Floats:
    """About `count` means of oriented descriptors, each of several samples."""
    order = mirror_order(verifier.front_end, verifier.patches.size)
    oriented = mirror(verifier.side, order, samples.descriptors)[0].astype(float)
    clusters = max(1, min(count, len(oriented) // (2 * LEAST_MEMBERS)))
    members = MiniBatchKMeans(clusters, n_init=1, batch_size=4096, random_state=seed).fit_predict(oriented)
    large = np.flatnonzero(np.bincount(members) >= min(LEAST_MEMBERS, len(oriented)))
    return round_to_float16(
        np.stack([oriented[members == cluster].mean(axis=0) for cluster in large])
    ).astype(np.float32)


def prototypes_of(verifier: Verifier, samples: Samples, seed: int) -> Prototypes:
    """Half of it is spent on the doubtful fifth of each class, which an adaptation would lose first."""

    def means(part: Samples, sign: int, count: int) -> Floats:
        doubtful = part.take(
            np.argsort(sign * odds_of(verifier, part))[: max(LEAST_MEMBERS, len(part.yaw) // 5)]
        )
        return np.vstack([cluster_means(verifier, some, count // 2, seed) for some in (part, doubtful)])

    faces, others = samples.take(samples.is_face), samples.take(~samples.is_face)
    return Prototypes(means(faces, 1, FACE_PROTOTYPES), means(others, -1, OTHER_PROTOTYPES))
