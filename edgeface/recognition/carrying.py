"""Take a group's features out of an earlier gallery, for people whose pictures are gone."""

import onnx

from edgeface.graphs.constants import with_subgraphs

_OUTPUTS = ("vectors", "quality", "landmarks")


def features_graph(gallery: bytes, prefix: str, is_first: bool) -> bytes:
    """What the features' outputs depend on, and so nobody's SVM, with every name under `prefix`.

    The first group's graph also has the gallery's inputs, and its outputs other than the scores.
    """
    source = onnx.load_from_string(gallery).graph
    prefixed = any(f"{prefix}vectors" in node.output for node in source.node)
    needed, nodes = {prefix * prefixed + name for name in _OUTPUTS}, []
    for node in reversed(source.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(name for inner in with_subgraphs([node]) for name in inner.input)
    copy = onnx.GraphProto(
        node=reversed(nodes), initializer=(t for t in source.initializer if t.name in needed)
    )
    if not prefixed:
        _rename(copy, prefix, {"", *(value.name for value in source.input)})
    if is_first:
        copy.input.extend(source.input)
        copy.output.extend(output for output in source.output if output.name in _OUTPUTS)
        copy.node.extend(onnx.helper.make_node("Identity", [prefix + name], [name]) for name in _OUTPUTS)
    return bytes(copy.SerializeToString())


def _rename(graph: onnx.GraphProto, prefix: str, unchanged: set[str]) -> None:
    for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        value.name = prefix + value.name
    for node in graph.node:
        node.name = prefix + (node.name or node.output[0])  # onnxruntime 1.19 fails on fusing unnamed nodes
        for names in node.input, node.output:
            names[:] = [name if name in unchanged else prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, prefix, unchanged)
