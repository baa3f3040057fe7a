"""From a reduced set's outputs to scores, in numpy and as graphs: in sequence, or over pairs of classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from spox import Var

from edgeface.common.arrays import AnyFloats
from edgeface.graphs.opset import op
from edgeface.kernels.expansion import (
    Expansion,
    constant,
    expand,
    expand_graph,
    kernel_values,
    kernel_values_graph,
)


def sequence_scores(
    stages: Sequence[Expansion], thresholds: AnyFloats, x: AnyFloats
) -> tuple[AnyFloats, NDArray[np.intp]]:
    """Each row's score and its number of kernel evaluations. A stage reuses the values of those before.

    The score is the last stage's output or, for a rejected row, how far below the threshold it fell.
    """
    scores, evaluations = np.empty(len(x)), np.empty(len(x), np.intp)
    alive: NDArray[np.intp] = np.arange(len(x))
    values: AnyFloats = np.empty((len(x), 0))
    for stage, threshold in zip(stages, [*thresholds[:-1], 0.0], strict=True):
        values = np.hstack([values, kernel_values(stage.kernel, stage.vectors[values.shape[1] :], x)])
        margins = values @ stage.weights[:, 0] + stage.bias[0] - threshold
        scores[alive], evaluations[alive] = margins, len(stage.vectors)
        passed = margins >= 0
        alive, values, x = alive[passed], values[passed], x[passed]
    return scores, evaluations


def sequence_scores_graph(stages: Sequence[Expansion], thresholds: AnyFloats, x: Var) -> Var:
    """The scores (n,) of `sequence_scores`."""

    def from_stage(index: int, x: Var, squares: Var, earlier: Var | None) -> Var:
        stage, last = stages[index], index == len(stages) - 1
        done = len(stages[index - 1].vectors) if index else 0
        values = kernel_values_graph(stage.kernel, stage.vectors[done:], x, squares)
        if earlier is not None:
            values = op.concat([earlier, values], axis=1)
        bias = stage.bias - (0.0 if last else thresholds[index])
        margins = op.squeeze(op.gemm(values, constant(stage.weights), constant(bias)), op.const([1]))
        if last:
            return margins
        passed = op.squeeze(op.non_zero(op.greater_or_equal(margins, constant(0))), op.const([0]))
        later = from_stage(index + 1, *(op.gather(rows, passed) for rows in (x, squares, values)))
        return op.scatter_elements(margins, passed, later)

    return from_stage(0, x, op.reduce_sum_square(x, op.const([1])), None)


def pair_scores(pairs: Expansion, classes: int, x: AnyFloats) -> AnyFloats:
    """Each class's worst output against another class, (n, classes), from one output for each pair.

    Only a class that wins all its pairs is above zero, and that class also wins an SVC's vote.
    """
    outputs = expand(pairs, x)
    columns, signs = _opponents(classes)
    return np.column_stack([(outputs[:, c] * s).min(axis=1) for c, s in zip(columns.T, signs.T, strict=True)])


def pair_scores_graph(pairs: Expansion, classes: int, x: Var) -> Var:
    """`pair_scores` for float32 x (n, d)."""
    table, signs = _opponents(classes)
    columns, signs = table.ravel(), signs.ravel()
    both_ways = replace(pairs, weights=pairs.weights[:, columns] * signs, bias=pairs.bias[columns] * signs)
    outputs = op.reshape(expand_graph(both_ways, x), op.const([0, classes - 1, classes]))
    return op.reduce_min(outputs, op.const([1]), keepdims=0)


def _opponents(classes: int) -> tuple[NDArray[np.intp], AnyFloats]:
    """By opponent and class, (classes - 1, classes): their pair, and the sign that favours the class."""
    upper = np.triu_indices(classes, 1)
    pair = np.zeros((classes, classes), np.intp)
    pair[upper] = np.arange(len(upper[0]))
    own, other = (index.reshape(classes, -1).T for index in np.nonzero(~np.eye(classes, dtype=bool)))
    return (pair + pair.T)[own, other], np.where(own < other, 1.0, -1.0)
