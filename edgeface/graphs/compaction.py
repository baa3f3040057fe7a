"""Halve the nodes of a graph from spox, which onnxruntime then loads sooner. No result changes."""

from collections.abc import Callable
from typing import Any

import onnx

from edgeface.graphs.constants import subgraphs, with_subgraphs


def compact(graph: onnx.GraphProto) -> None:
    """In place. Equal constants become one initializer. Copies go, and conversions that undo each other."""
    for part in reversed(list(subgraphs(graph))):
        _compact(part, outputs_are_named=part is graph)


def _compact(part: onnx.GraphProto, outputs_are_named: bool) -> None:
    same = _equal_values(part, outputs_are_named)
    _drop(part.node, lambda node: node.output[0] in same)
    for node in with_subgraphs(part.node):
        node.input[:] = [same.get(name, name) for name in node.input]
    used = {name for node in with_subgraphs(part.node) for name in node.input}
    used |= {output.name for output in part.output}
    _drop(part.node, lambda node: used.isdisjoint(node.output))
    _drop(part.initializer, lambda tensor: tensor.name not in used)  # onnxruntime would warn of it


def _equal_values(graph: onnx.GraphProto, outputs_are_named: bool) -> dict[str, str]:
    """For each node that can go, the value that takes its place. Adds initializers and renames outputs."""
    outputs = {output.name: output for output in graph.output}
    same: dict[str, str] = {}
    constants: dict[bytes, str] = {}
    dequantized: dict[tuple[str, ...], str] = {}  # floats, scale and zero point -> their bytes
    computed = set[str]()  # here, and not yet an output; an output cannot be an outer value, or repeat
    for node in graph.node:
        name, inputs = node.output[0], tuple(same.get(given, given) for given in node.input)
        if node.op_type == "Constant":
            tensor = node.attribute[0].t
            same[name] = constants.setdefault(tensor.SerializeToString(), name)
            if same[name] == name:
                graph.initializer.append(tensor)
                graph.initializer[-1].name = name
        elif node.op_type == "QuantizeLinear" and inputs in dequantized:
            same[name] = dequantized[inputs]
        elif node.op_type == "Identity" and name not in outputs:
            same[name] = inputs[0]
        elif node.op_type == "Identity" and inputs[0] in computed and not outputs_are_named:
            same[name] = outputs[name].name = inputs[0]
            computed.remove(inputs[0])
        else:
            computed.update(set(node.output) - set(outputs))
            if node.op_type == "DequantizeLinear":
                dequantized[name, *inputs[1:]] = inputs[0]
    return same


def _drop(items: Any, unwanted: Callable[[Any], bool]) -> None:
    for index in reversed(range(len(items))):
        if unwanted(items[index]):
            del items[index]
