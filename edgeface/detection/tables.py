"""Several fields as the columns of one matrix.

On a few rows a node costs far more than its arithmetic. One node moves all of a table's fields, and one
does any picking, scaling and summing of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from spox import Var

from edgeface.detection.terms import floats
from edgeface.graphs.opset import op
from edgeface.kernels.expansion import constant


@dataclass(frozen=True)
class Table:
    matrix: Var  # (n, columns)
    widths: Any  # a NamedTuple of each field's number of columns, or the number of a table without fields

    def __getattr__(self, name: str) -> Var:
        """A field."""
        return affine(lambda row: getattr(row, name), self)

    def holding(self, matrix: Var) -> "Table":
        return replace(self, matrix=matrix)

    def where(self, passed: Var) -> "Table":
        """The rows that are true in a mask (n,)."""
        return self.holding(op.compress(self.matrix, passed, axis=0))


def affine(function: Callable[..., Any], *arguments: Var | Table, plus: Var | None = None) -> Var:
    """A numpy function of matrices as one node. It may pick and scale columns, and add them and constants.

    It gets a table as a NamedTuple of arrays, and may return a sequence of fields. The node's weights are
    what the function makes of an identity matrix. A function that adds no constant can have `plus` added.
    """
    tables = [
        each if isinstance(each, Table) else Table(each, (each.unwrap_tensor().shape or ())[1])
        for each in arguments
    ]
    sizes = [int(np.sum(table.widths)) for table in tables]
    probes = split(np.eye(sum(sizes) + 1, sum(sizes), -1), sizes)
    result = function(
        *(
            probe if isinstance(table.widths, int) else table.widths._make(split(probe, table.widths))
            for table, probe in zip(tables, probes, strict=True)
        )
    )
    result = result if isinstance(result, np.ndarray) else np.hstack(result)
    bias, weights = result[0], np.subtract(result[1:], result[0], dtype=np.float64)
    matrix = op.concat([table.matrix for table in tables], axis=1) if tables[1:] else tables[0].matrix
    if plus:
        assert not bias.any()
        return op.gemm(matrix, constant(weights), plus)
    if not bias.any() and np.isin(weights, (0, 1)).all() and (weights.sum(axis=0) == 1).all():
        return op.gather(matrix, op.const(weights.argmax(axis=0)), axis=1)
    return op.gemm(matrix, constant(weights), floats(bias) if bias.any() else None)


def split(matrix: Any, widths: Sequence[int]) -> list[Any]:
    return np.split(matrix, np.cumsum(widths)[:-1], axis=1)
