"""Round the search's filters to whole numbers, with steps that suit the maps of sample pictures.

The verifier's stay floats. Its patches are interpolated, so bytes would tip differently on each processor.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.detection.features import Layer, Planes, filter_maps, logarithm
from edgeface.detection.one_pass import OnePassSearch, add_coarser
from edgeface.graphs.integers import round_filters, step_for

LOG_STEP = 1 / 64  # the logarithm of white is then 241
FIRST_BITS = 9  # of the first layer's filters, whose sums then are exact in float32
# The sum of two maps often lies midway between two bytes, which x86 and ARM round differently. Not with this.
UNTIED = 1 + 2**-12


def round_search(search: OnePassSearch, samples: Planes[Floats]) -> OnePassSearch:
    """The samples are levels, with their chroma at the search's stride."""
    first = _snapped(search.down[0][0])
    maps, down, levels = filter_maps([first], logarithm(samples.grey, search.knee), None), [], []
    for layers in search.down[0][1:], *search.down[1:]:
        rounded, maps = _round_layers(layers, maps, samples.chroma)
        down.append(rounded)
        levels.append(maps)
    up: tuple[Layer, ...] = ()
    for layer, finer in zip(search.up[::-1], levels[-2::-1], strict=True):
        rounded, maps = _round_layers([layer], add_coarser(finer, maps), None, UNTIED)
        up = rounded + up
    return replace(search, down=((first, *down[0]), *down[1:]), up=up, log_step=LOG_STEP)


def _round_layers(
    layers: Sequence[Layer], maps: Floats, chroma: Floats | None, stretch: float = 1
) -> tuple[tuple[Layer, ...], Floats]:
    """Also returns the last layer's maps, unrounded."""
    rounded = []
    for layer in layers:
        before, maps = stretch * step_for(maps), filter_maps([layer], maps, chroma)
        tints = layer.chroma.filters / before if layer.chroma else layer.filters[:, :0]
        both, units = round_filters(np.hstack([layer.filters, tints]), before, step_for(maps))
        filters, tints = np.hsplit(both, [layer.filters.shape[1]])
        colour = layer.chroma and replace(layer.chroma, filters=tints)
        rounded.append(replace(layer, filters=filters, chroma=colour, units=units))
    return tuple(rounded), maps


def _snapped(layer: Layer) -> Layer:
    """Each filter still sums to zero."""
    steps = 2 ** (np.ceil(np.log2(np.abs(layer.filters).max(axis=(1, 2, 3)))) - FIRST_BITS)
    running = np.rint(layer.filters.reshape(len(steps), -1).cumsum(axis=1) / steps[:, None])
    running[:, -1] = 0
    filters = (np.diff(running, prepend=0) * steps[:, None]).reshape(layer.filters.shape)
    bias = np.rint(layer.bias / (steps * LOG_STEP)) * (steps * LOG_STEP)
    return replace(layer, filters=filters.astype(np.float32), bias=bias.astype(np.float32))
