"""Round the embedding network to int8."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from edgeface.common.arrays import Floats
from edgeface.graphs.quantization import LARGEST_FILTER, quantize_filters, step_for
from edgeface.recognition.learned.network import Layer, Network, Window, standardise
from export.recognition.batches import Tensor

DAMPING = 0.01  # added to the inputs' covariance, as a share of their mean variance
AT_ONCE = 50


def to_int8(network: Network, window: Window, faces: Floats) -> Network:
    """To suit these grey levels (n, height, width). The first layer would gain nothing."""
    maps, layers = torch.from_numpy(standardise(faces, window)[:, None]), list[Layer]()
    for layer in network.layers:
        before, maps = maps, _apply(layer, maps)
        if layers:
            units = quantize_filters(layer.filters, step_for(before.numpy()), step_for(maps.numpy()))[1]
            steps, weights = units.filters[:, None], layer.filters.reshape(len(layer.bias), -1)
            mean, covariance = _moments(layer, before)
            rounded = _round(weights / steps, covariance)
            bias = layer.bias + (weights - rounded * steps) @ mean
            layer = Layer(rounded.astype(np.int8).reshape(layer.filters.shape), bias, layer.stride, units)
        layers.append(layer)
    return replace(network, layers=tuple(layers))


def _apply(layer: Layer, maps: Tensor) -> Tensor:
    filters, bias = torch.from_numpy(layer.filters), torch.from_numpy(layer.bias)
    new = functional.conv2d(maps, filters, bias, layer.stride, filters.shape[-1] // 2)
    return (new.add_(maps) if layer.stride == 1 else new).relu_()


def _moments(layer: Layer, maps: Tensor) -> tuple[Floats, Floats]:
    """The mean and covariance of the patches that the layer's filters see."""
    size, count, sums, products = layer.filters.shape[-1], 0, torch.zeros(()), torch.zeros(())
    for some in maps.split(AT_ONCE):
        patches = functional.unfold(some, size, padding=size // 2, stride=layer.stride).mT.flatten(0, 1)
        count, sums, products = count + len(patches), sums + patches.sum(0), products + patches.T @ patches
    mean = sums / count
    return mean.numpy(), (products / count - mean.outer(mean)).numpy()


def _round(weights: Floats, covariance: Floats) -> Floats:
    """One input at a time; the weights of later inputs make up for each error (GPTQ, Frantar et al. 2022).

    Plain rounding has nine times the squared error in a face's vector.
    """
    damped = covariance + DAMPING * covariance.diagonal().mean() * np.eye(len(covariance))
    rows, spread = weights.T.copy(), np.linalg.cholesky(np.linalg.inv(damped)).astype(np.float32)
    for index, row in enumerate(rows):
        error = row - np.rint(row).clip(-LARGEST_FILTER, LARGEST_FILTER)
        rows[index:] -= np.outer(spread[index:, index] / spread[index, index], error)
    return np.rint(rows.T)
