"""What a search yields: a descriptor for every cell of a grid, and the box that the cell stands for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np
from spox import Var

from edgeface.common.arrays import Floats
from edgeface.detection.features import Layer, Value, as_bytes_graph, channels_last
from edgeface.detection.terms import floats
from edgeface.graphs.opset import op
from edgeface.graphs.parts import Stored

ANCHOR = 5  # numbers


@Stored("grid")
@dataclass(frozen=True)
class Grid:
    """Where a map's cells lie, in the pixels of a level."""

    stride: int
    first_centre: int
    nominal_height: float
    heights: tuple[float, float]  # of the faces that they answer for

    @property
    def steps(self) -> Floats:
        """What a row and a column add to an anchor."""
        return np.array([[0, self.stride, 0, 0, 0], [self.stride, 0, 0, 0, 0]], np.float32)

    @property
    def first(self) -> Floats:
        return np.array(
            [self.first_centre, self.first_centre, self.nominal_height, *self.heights], np.float32
        )


@Stored("shapes")
@dataclass(frozen=True)
class Shapes:
    """The faces that a search proposes."""

    aspect: float  # a typical face's width over its height
    overlap: float  # the most that two proposals may share
    most_roll: float  # degrees


# Takes a level as the filters get it, and returns it. `Stages` ends one there.
Marker = Callable[[Var], Var]


class Windows(NamedTuple, Generic[Value]):
    descriptors: Value  # (n, d)
    anchors: Value  # (n, 5) centre, nominal height, and the least and the most height of a face there


class SearchResult(NamedTuple, Generic[Value]):
    planes: Any  # in which anchors and places lie, in the form that the search's kind of patches is cut from
    windows: Windows[Value]
    # Boxes (n, 4) in `planes`, and the proposed ones that they come from -> boxes in the picture
    to_picture: Callable[[Value, Value], Value]


def windows(grid: Grid, maps: Floats) -> Windows[Floats]:
    """The cells of maps (1, d, rows, columns)."""
    cells = np.argwhere(np.ones(maps.shape[2:])).astype(np.float32)
    return Windows(maps.reshape(maps.shape[1], -1).T, cells @ grid.steps + grid.first)


def windows_graph(grid: Grid, maps: Var, layer: Layer, sides: Var, least: Var | None = None) -> Windows[Var]:
    """`layer` made the maps, whose rows and columns are `sides`. No anchor's number is below `least`."""
    descriptors = as_bytes_graph(maps, layer, lambda maps: op.flatten(channels_last(maps), axis=3))
    everywhere = op.constant_of_shape(sides, value=np.array([True]))
    cells = op.cast(op.non_zero(everywhere), to=np.float32)
    first = op.max([floats(grid.first), least]) if least else floats(grid.first)
    return Windows(descriptors, op.gemm(cells, floats(grid.steps), first, transA=1))
