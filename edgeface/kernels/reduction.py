"""Reduced sets: approximate a kernel expansion with a few synthetic vectors.

Vectors are found one after another in the kernel's feature space (Romdhani et al. 2001), then moved
together so that the outputs match on data. Every prefix of them is an approximation of its own.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin_min
from sklearn.neighbors import NearestNeighbors

from edgeface.common.arrays import AnyFloats
from edgeface.kernels.expansion import Expansion, Kernel, expand, kernel_values
from edgeface.kernels.inputs import round_to_float16, total_variance

STARTS = 400  # places from which the search for a vector may start
SEARCH_STEPS = 8
MIN_PROBES, MAX_PROBES = 4000, 12000  # points at which the outputs are matched
RIDGE = 1e-7  # keeps the weights small enough to be summed in float32
NEGLIGIBLE = 1e-6  # a squared error, over the variance of the outputs
MAX_WIDENING = 3.0  # of log(gamma), either way
CLEARANCE = 0.05  # least distance from a vector to a sample, over the samples' root total variance


def reduce_expansion(
    full: Expansion,
    samples: AnyFloats,
    counts: Sequence[int],
    *,
    tuning_steps: int,
    float16: bool,
    random: np.random.RandomState,
) -> tuple[Expansion, ...]:
    """Approximations of `full` near `samples` (n, d), one for each of the rising `counts` of vectors.

    They share one kernel, and the vectors of each are the first vectors of the next.
    """
    kernel = full.kernel
    if kernel.name == "poly" and kernel.coef0 < 0:
        raise ValueError(
            f"A polynomial kernel with coef0={kernel.coef0} is indefinite, so it has no distance for a "
            "reduced set to minimise: use coef0 >= 0, or leave the machine unreduced"
        )
    probes = choose_probes(samples, random)
    targets = expand(full, probes)
    vectors = find_vectors(full, counts[-1], random)
    if tuning_steps:
        kernel, vectors = tune_vectors(kernel, vectors, probes, targets, counts, tuning_steps)
    vectors = keep_clear(vectors, np.vstack([samples, full.vectors]), random)
    if float16:
        vectors = round_to_float16(vectors)
    values = kernel_values(kernel, vectors, probes)
    fits = fit_weights(values, targets, counts, ridge_for(kernel, probes))
    return tuple(Expansion(kernel, vectors[: len(weights)], weights, bias) for weights, bias in fits)


def choose_probes(samples: AnyFloats, random: np.random.RandomState) -> AnyFloats:
    """A subset of many samples; or few samples with blends of them, which keep tuning from overfitting."""
    if len(samples) >= MIN_PROBES:
        return samples[random.permutation(len(samples))[:MAX_PROBES]]
    extra = min(MIN_PROBES - len(samples), 10 * len(samples))
    first, second = samples[random.randint(len(samples), size=(2, extra))]
    return np.vstack([samples, first + random.uniform(0, 0.5, (extra, 1)) * (second - first)])


def find_vectors(full: Expansion, count: int, random: np.random.RandomState) -> AnyFloats:
    """Romdhani's sequence: each vector best explains what those before it leave of `full`."""
    kernel = full.kernel
    spread = np.sqrt(total_variance(full.vectors))
    starts = _starts(full.vectors, max(STARTS, 2 * count), spread, random)
    unbiased = replace(full, bias=np.zeros_like(full.bias))
    at_starts, start_norms = expand(unbiased, starts), self_values(kernel, starts)
    vectors: AnyFloats = np.empty((0, starts.shape[1]))
    weights: AnyFloats = np.empty((0, len(full.bias)))
    at_vectors = weights
    left: AnyFloats = at_starts
    for _ in range(count):
        best = np.argmax(np.square(left).sum(axis=1) / start_norms)
        residual = replace(
            unbiased, vectors=np.vstack([full.vectors, vectors]), weights=np.vstack([full.weights, -weights])
        )
        vector = _preimage(residual, starts[best], 0.3 * spread)
        start_norms[best] = np.inf  # each start is used once
        vectors = np.vstack([vectors, vector])
        at_vectors = np.vstack([at_vectors, expand(unbiased, vector)])
        # The weights that project `full` on the span of the vectors so far.
        gram = kernel_values(kernel, vectors, vectors)
        weights = np.linalg.solve(gram + 1e-6 * np.diag(self_values(kernel, vectors)), at_vectors)
        left = at_starts - kernel_values(kernel, vectors, starts) @ weights
    return vectors


def _starts(vectors: AnyFloats, count: int, spread: float, random: np.random.RandomState) -> AnyFloats:
    """Jittered means of a few neighbours: close to the data, where the kernel has a slope."""
    neighbours = NearestNeighbors(n_neighbors=min(3, len(vectors)), algorithm="brute").fit(vectors)
    near = neighbours.kneighbors(vectors[random.randint(len(vectors), size=count)], return_distance=False)
    means: AnyFloats = vectors[near].mean(axis=1)
    return means + random.normal(0, 0.1 * spread / np.sqrt(vectors.shape[1]), means.shape)


def _preimage(residual: Expansion, start: AnyFloats, step: float) -> AnyFloats:
    """The z (1, d) near `start` that maximises |<residual, phi(z)>|^2 / k(z, z)."""
    kernel, vectors = residual.kernel, residual.vectors
    if kernel.name == "rbf":
        norms = np.einsum("ij,ij->i", vectors - start, vectors - start)

    def loss(move: AnyFloats) -> tuple[float, AnyFloats]:
        z = (start + step * move)[None]
        if kernel.name == "rbf":  # one product a call, from the distances to the start
            shift = step * move
            distances = norms - 2 * (vectors @ shift - start @ shift) + shift @ shift
            values = np.exp(-kernel.gamma * distances)[:, None]
        else:
            values = kernel_values(kernel, z, vectors)
        products = values[:, 0] @ residual.weights
        energy, norm = products @ products + 1e-300, self_values(kernel, z)
        slope = vector_gradient(kernel, z, vectors, values, (residual.weights @ products / energy)[:, None])
        slope -= vector_gradient(kernel, z, z, norm[None], 1 / norm[None])
        return float(np.log(norm[0]) - np.log(energy)), -2 * step * slope[0]

    options = {"maxiter": SEARCH_STEPS, "maxfun": 2 * SEARCH_STEPS}
    bounds = None if kernel.name == "rbf" else [(-3, 3)] * len(start)  # only direction counts far out
    result = minimize(loss, np.zeros_like(start), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return np.asarray(start + step * result.x)[None]


def tune_vectors(
    kernel: Kernel,
    vectors: AnyFloats,
    probes: AnyFloats,
    targets: AnyFloats,
    counts: Sequence[int],
    steps: int,
) -> tuple[Kernel, AnyFloats]:
    """Move all vectors, and an RBF kernel's gamma, to minimise every prefix's squared error at the probes.

    The weights are solved for at each step. They are then at a minimum, so the gradient may treat
    them as constants (variable projection). Few vectors usually want a wider kernel than many.
    The prefixes' errors are summed as logarithms, or the shortest one's would drown the rest.
    """
    rbf = kernel.name == "rbf"
    precision: type[np.floating[Any]] = np.float32 if rbf else np.float64  # powers may leave float32's range
    centre = probes.mean(axis=0) if rbf else 0.0
    step = np.sqrt(total_variance(probes))
    ridge = ridge_for(kernel, probes)
    x = (probes - centre).astype(precision)
    wanted = ((targets - targets.mean(axis=0)) / np.sqrt(total_variance(targets))).astype(precision)
    all_wanted = np.tile(wanted, len(counts))

    def unpack(point: AnyFloats) -> tuple[Kernel, AnyFloats]:
        widening = np.exp(MAX_WIDENING * np.tanh(point[0] / MAX_WIDENING))
        moved = vectors + step * point[1:].reshape(vectors.shape)
        return replace(kernel, gamma=float(kernel.gamma * widening)), moved

    def loss(point: AnyFloats) -> tuple[float, AnyFloats]:
        trial, moved = unpack(point)
        z = (moved - centre).astype(precision)
        values = kernel_values(trial, z, x)
        if rbf:
            np.maximum(values, 1e-12, out=values)  # subnormal numbers are very slow
        fits = fit_weights(values, wanted, counts, ridge)
        weights = np.hstack([np.pad(w, ((0, len(z) - len(w)), (0, 0))) for w, _ in fits]).astype(precision)
        errors = values @ weights + np.hstack([bias for _, bias in fits]).astype(precision) - all_wanted
        costs = np.square(errors).mean(axis=0, dtype=np.float64) + ridge * np.square(weights).sum(axis=0)
        costs = costs.reshape(len(counts), -1).sum(axis=1) + NEGLIGIBLE
        shares = np.repeat(2 / (len(x) * costs), wanted.shape[1]).astype(precision)
        upstream = np.dot(errors, (weights * shares).T)
        slope = step * vector_gradient(trial, z, x, values, upstream)
        # d k / d log(gamma) = k log k
        by_gamma = np.vdot(upstream, values * np.log(values)) if rbf else 0.0
        by_gamma *= 1 - np.tanh(point[0] / MAX_WIDENING) ** 2
        return float(np.log(costs).sum()), np.append(by_gamma, slope).astype(np.float64)

    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-6}
    return unpack(minimize(loss, np.zeros(1 + vectors.size), jac=True, method="L-BFGS-B", options=options).x)


def fit_weights(
    values: AnyFloats, targets: AnyFloats, counts: Sequence[int], ridge: float
) -> list[tuple[AnyFloats, AnyFloats]]:
    """Least-squares weights (count, k) and bias (k,) from the first `count` columns of values (n, m)."""
    centred = values.astype(np.float64)
    mean, target_mean = centred.mean(axis=0), targets.mean(axis=0, dtype=np.float64)
    centred -= mean
    gram = centred.T @ centred / len(values)
    gram += (ridge + 1e-13 * gram.trace()) * np.eye(len(gram))
    moments = centred.T @ (targets - target_mean) / len(values)
    solutions = [np.linalg.solve(gram[:count, :count], moments[:count]) for count in counts]
    return [(weights, target_mean - mean[: len(weights)] @ weights) for weights in solutions]


def ridge_for(kernel: Kernel, probes: AnyFloats) -> float:
    """`RIDGE` on the scale of this kernel's values."""
    return max(RIDGE * float(np.median(self_values(kernel, probes))) ** 2, 1e-100)


def keep_clear(vectors: AnyFloats, samples: AnyFloats, random: np.random.RandomState) -> AnyFloats:
    """Move any vector that has settled on a sample away from it, so that no model holds its data.

    Where samples lie closer together than `CLEARANCE`, half their usual spacing is enough.
    """
    centre, spread = samples.mean(axis=0), np.sqrt(total_variance(samples))
    centred = samples - centre
    nearest, distances = pairwise_distances_argmin_min(vectors - centre, centred)
    gaps = euclidean_distances(centred[nearest], centred)
    spacing = np.median(gaps.min(axis=1, where=gaps > 1e-6 * spread, initial=spread))
    clearance = min(CLEARANCE * spread, spacing / 2)
    away = vectors - samples[nearest] + random.normal(0, 1e-3 * clearance, vectors.shape)
    moved = samples[nearest] + clearance * away / np.linalg.norm(away, axis=1, keepdims=True)
    return np.where((distances < clearance)[:, None], moved, vectors)


def self_values(kernel: Kernel, x: AnyFloats) -> AnyFloats:
    """k(x_i, x_i), (n,), kept above zero."""
    if kernel.name == "rbf":
        return np.ones(len(x))
    norms = np.square(x).sum(axis=1)
    values: AnyFloats = (
        norms if kernel.name == "linear" else (kernel.gamma * norms + kernel.coef0) ** kernel.degree
    )
    return np.maximum(values, 1e-100)


def vector_gradient(
    kernel: Kernel, vectors: AnyFloats, x: AnyFloats, values: AnyFloats, upstream: AnyFloats
) -> AnyFloats:
    """Gradient (m, d) of sum(upstream * values) by the vectors, where values (n, m) are k(vectors, x)."""
    gradient: AnyFloats
    if kernel.name == "rbf":
        pull = upstream * values
        gradient = 2 * kernel.gamma * (pull.T @ x - pull.sum(axis=0)[:, None] * vectors)
    elif kernel.name == "poly":
        lower = kernel_values(replace(kernel, degree=kernel.degree - 1), vectors, x)
        gradient = kernel.degree * kernel.gamma * (upstream * lower).T @ x
    else:
        gradient = upstream.T @ x
    return gradient
