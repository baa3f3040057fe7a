"""Keep one copy of the weights that a graph uses both in itself and in a branch."""

from collections.abc import Iterable, Iterator

import onnx

LEAST_SHARED = 256  # bytes


def share_constants(graph: onnx.GraphProto) -> None:
    """In place. A branch or a loop's body then reads a constant that the graph has made before it."""
    made: dict[bytes, str] = {}
    for node in graph.node:
        if value := _large_value(node):
            made[value] = node.output[0]
        for inner in (attribute.g for attribute in node.attribute):
            copies = [copy for copy in inner.node if _large_value(copy) in made]
            originals = {copy.output[0]: made[_large_value(copy)] for copy in copies}
            for copy in copies:
                inner.node.remove(copy)
            for user in with_subgraphs(inner.node):
                user.input[:] = [originals.get(name, name) for name in user.input]


def subgraphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and all those within it."""
    yield graph
    for node in with_subgraphs(graph.node):
        yield from (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def with_subgraphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from with_subgraphs(attribute.g.node)


def _large_value(node: onnx.NodeProto) -> bytes:
    value: bytes = node.attribute[0].t.SerializeToString() if node.op_type == "Constant" else b""
    return value if len(value) >= LEAST_SHARED else b""
