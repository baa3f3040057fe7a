"""Write the default method's gallery, and read its people back so that a later gallery can keep them.

It is the features' graph with one matrix product appended. That needs no spox, whose memory a Pi Zero 2
cannot spare beside a running camera. People whose pictures are gone can be named only by the features that
enrolled them, so a gallery may hold several groups of people, each with its own features.
"""

import base64
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgeface.common.arrays import Floats
from edgeface.recognition.metadata import SLOPE, gallery_metadata
from edgeface.recognition.methods import Method

_GROUPS = "edgeface.groups"
_PEOPLE = "edgeface.people"  # where galleries of a single group, from before there were groups, have its rows
_RISE_BEFORE_GROUPS = 0.028  # times the log of the number of people
_OUTPUTS = ("vectors", "quality", "landmarks")


@dataclass(frozen=True)
class Group:
    """People who were enrolled with the same features."""

    model: onnx.ModelProto  # the features, or a gallery that holds them
    features: str  # `Comparer.features`
    names: tuple[str, ...]
    rows: Floats  # (people, dimensions + 1) each SVM's weights, then its threshold
    rise: float  # added to every threshold

    def only(self, names: dict[str, str]) -> "Group":
        """With the people who are keys of `names`, renamed to its values."""
        kept = [index for index, name in enumerate(self.names) if name in names]
        return replace(self, names=tuple(names[self.names[index]] for index in kept), rows=self.rows[kept])


def read_groups(gallery: bytes) -> list[Group]:
    """Raises KeyError or ValueError if the gallery is not of the default method."""
    model = onnx.load_from_string(gallery)
    metadata = _metadata(model)
    names = json.loads(metadata["edgeface.names"])
    if _GROUPS in metadata:
        entries = json.loads(metadata[_GROUPS])
    else:
        rise = _RISE_BEFORE_GROUPS * np.log(len(names))
        entries = [[metadata["edgeface.features"], len(names), metadata[_PEOPLE], rise]]
    groups = []
    for features, count, encoded, rise in entries:
        rows = np.frombuffer(base64.b64decode(encoded), "<f4").reshape(count, -1)
        groups.append(Group(model, features, tuple(names[:count]), rows, rise))
        names = names[count:]
    return groups


def write_gallery(groups: Sequence[Group]) -> bytes:
    """The first group's features give the gallery's vectors, quality and landmarks."""
    first, names = groups[0], [name for group in groups for name in group.names]
    gallery = onnx.ModelProto(ir_version=first.model.ir_version, producer_name="edgeface")
    gallery.opset_import.extend(first.model.opset_import)
    graph, entries = gallery.graph, []
    graph.name = "gallery"
    graph.input.extend(first.model.graph.input)
    graph.output.append(helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, [None, len(names)]))
    graph.output.extend(output for output in first.model.graph.output if output.name in _OUTPUTS)
    for group in groups:
        prefix = f"{group.features}/"
        _copy_features(group.model.graph, prefix, graph)
        svms = {"weights": group.rows[:, :-1].T, "bias": -(group.rows[:, -1] + group.rise)}
        for name, array in svms.items():
            graph.initializer.append(
                numpy_helper.from_array((SLOPE * array).astype(np.float32), prefix + name)
            )
        graph.node.append(
            helper.make_node("Gemm", [prefix + n for n in ("vectors", *svms)], [f"{prefix}odds"])
        )
        encoded = base64.b64encode(group.rows.astype("<f4").tobytes()).decode()
        entries.append([group.features, len(group.names), encoded, group.rise])
    graph.node.append(helper.make_node("Concat", [f"{g.features}/odds" for g in groups], ["odds"], axis=1))
    graph.node.append(helper.make_node("Sigmoid", ["odds"], ["scores"]))
    graph.node.extend(helper.make_node("Identity", [f"{first.features}/{name}"], [name]) for name in _OUTPUTS)
    metadata = gallery_metadata(
        names, _metadata(first.model) | {"edgeface.features": first.features}, Method()
    )
    helper.set_model_props(gallery, metadata | {_GROUPS: json.dumps(entries)})
    return bytes(gallery.SerializeToString())


def _copy_features(source: onnx.GraphProto, prefix: str, target: onnx.GraphProto) -> None:
    """Copy what the features' outputs depend on, and so nobody's SVM, with every name under `prefix`."""
    prefixed = any(f"{prefix}vectors" in node.output for node in source.node)
    needed, nodes = {prefix * prefixed + name for name in _OUTPUTS}, []
    for node in reversed(source.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(name for inner in _nested(node) for name in inner.input)
    copy = onnx.GraphProto(
        node=reversed(nodes), initializer=(t for t in source.initializer if t.name in needed)
    )
    if not prefixed:
        _rename(copy, prefix, {"", *(value.name for value in source.input)})
    target.MergeFrom(copy)


def _nested(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _nested(inner)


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


def _metadata(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}
