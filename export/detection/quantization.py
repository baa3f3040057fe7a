"""Quantize tuned filters to int8, with steps that suit the maps of sample pictures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgeface.common.arrays import Floats
from edgeface.detection.features import FilterBank, Layer, Planes, filter_maps, logarithm
from edgeface.detection.one_pass import OnePassSearch, add_coarser
from edgeface.graphs.quantization import LARGEST_FILTER, UNTIED, quantize_filters, step_for

LOG_STEP = 1 / 48  # the logarithm of the most brightened white then fits a byte


def quantize_verifier(bank: FilterBank, samples: Planes[Floats]) -> FilterBank:
    """The samples are patches."""
    layers = _quantize_layers(bank.layers, logarithm(samples.grey, bank.knee), samples.chroma)[0]
    first = layers[0].filters[: len(layers[0].bias) // 2]  # its mirror images must be rounded alike
    return replace(
        bank, layers=(replace(layers[0], filters=np.vstack([first, first[..., ::-1]])), *layers[1:])
    )


def quantize_search(search: OnePassSearch, samples: Planes[Floats]) -> OnePassSearch:
    """The samples are levels, with their chroma at the search's stride."""
    maps, down, levels = logarithm(samples.grey, search.knee), [], []
    for layers in search.down:
        rounded, maps = _quantize_layers(layers, maps, samples.chroma)
        down.append(rounded)
        levels.append(maps)
    up: tuple[Layer, ...] = ()
    for layer, finer in zip(search.up[::-1], levels[-2::-1], strict=True):
        rounded, maps = _quantize_layers([layer], add_coarser(finer, maps), None, UNTIED)
        up = rounded + up
    return replace(search, down=tuple(down), up=up)


def _quantize_layers(
    layers: Sequence[Layer], maps: Floats, chroma: Floats | None, stretch: float = 1
) -> tuple[tuple[Layer, ...], Floats]:
    """Also returns the last layer's maps, unrounded."""
    rounded = []
    for layer in layers:
        first = layer.filters.shape[1] == 1
        before, maps = LOG_STEP if first else stretch * step_for(maps), filter_maps([layer], maps, chroma)
        chroma_filters = layer.chroma.filters / before if layer.chroma else layer.filters[:, :0]
        both, scales = quantize_filters(np.hstack([layer.filters, chroma_filters]), before, step_for(maps))
        filters, chroma_filters = np.hsplit(both, [layer.filters.shape[1]])
        if first:
            filters = _summing_to_zero(filters, layer.filters / scales.filters[:, None, None, None])
        colour = layer.chroma and replace(layer.chroma, filters=chroma_filters)
        rounded.append(replace(layer, filters=filters, chroma=colour, scales=scales))
    return tuple(rounded), maps


def _summing_to_zero(rounded: NDArray[np.int8], exact: Floats) -> NDArray[np.int8]:
    """Round the closest calls of each filter the other way, so that exposure still cancels."""
    filters = rounded.reshape(len(rounded), -1).copy()
    for row, wanted in zip(filters, exact.reshape(filters.shape), strict=True):
        excess = int(row.sum())
        closeness = np.where(np.abs(row) < LARGEST_FILTER, np.sign(excess) * (row - wanted), -1)
        row[np.argsort(-closeness)[: abs(excess)]] -= np.sign(excess)
    return filters.reshape(rounded.shape)
