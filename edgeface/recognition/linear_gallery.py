"""Write the default method's gallery, and read its people back so that a later gallery can keep them.

It is the features' graph with one matrix product appended, byte by byte: beside a camera, a Pi Zero 2 can
spare neither the onnx package nor its copies of the weights. People whose pictures are gone can be named only
by the features that enrolled them, so a gallery may hold several groups of people, each with its own.
"""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeface.common.arrays import Floats
from edgeface.common.extras import needs
from edgeface.recognition.metadata import SLOPE, gallery_metadata
from edgeface.recognition.methods import Method
from edgeface.runtime.onnxfile import fields, outline

_GROUPS = "edgeface.groups"
_PEOPLE = "edgeface.people"  # where galleries of a single group, from before there were groups, have its rows
_RISE_BEFORE_GROUPS = 0.028  # times the log of the number of people
_GRAPH, _OPSET, _METADATA = 7, 8, 14  # fields of a model
_FLOAT, _INT = 1, 2  # the types of a tensor and of an attribute


@dataclass(frozen=True)
class Group:
    """People who were enrolled with the same features."""

    model: bytes  # the features, or a gallery that holds them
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
    metadata = outline(gallery, nodes=False).metadata
    names = json.loads(metadata["edgeface.names"])
    if _GROUPS in metadata:
        entries = json.loads(metadata[_GROUPS])
    else:
        rise = _RISE_BEFORE_GROUPS * np.log(len(names))
        entries = [[metadata["edgeface.features"], len(names), metadata[_PEOPLE], rise]]
    groups = []
    for features, count, encoded, rise in entries:
        rows = np.frombuffer(base64.b64decode(encoded), "<f4").reshape(count, -1)
        groups.append(Group(gallery, features, tuple(names[:count]), rows, rise))
        names = names[count:]
    return groups


def write_gallery(groups: Sequence[Group]) -> bytes:
    """The first group's features give the gallery's vectors, quality and landmarks."""
    first, names = groups[0], [name for group in groups for name in group.names]
    metadata, header = outline(first.model, nodes=False).metadata, list(fields(memoryview(first.model)))
    shape = _message((1, b""), (1, _message((1, len(names)))))
    scores = _message((1, "scores"), (2, _message((1, _message((1, _FLOAT), (2, shape))))))
    graph: list[bytes | memoryview] = [_message((12, scores))]
    entries = []
    for group in groups:
        prefix = f"{group.features}/"
        if group is first and metadata["edgeface.kind"] == "features":
            graph.append(dict(header)[_GRAPH])
            vectors = "vectors"
        else:
            with needs("train"):
                from edgeface.recognition.carrying import features_graph
            graph.append(features_graph(group.model, prefix, group is first))
            vectors = f"{prefix}vectors"
        graph += [
            _constant(f"{prefix}weights", SLOPE * group.rows[:, :-1].T),
            _constant(f"{prefix}bias", -SLOPE * (group.rows[:, -1] + group.rise)),
            _node("Gemm", [vectors, f"{prefix}weights", f"{prefix}bias"], f"{prefix}odds"),
        ]
        encoded = base64.b64encode(group.rows.astype("<f4").tobytes()).decode()
        entries.append([group.features, len(group.names), encoded, group.rise])
    along_people = _message((1, "axis"), (3, 1), (20, _INT))
    graph += [
        _node("Concat", [f"{group.features}/odds" for group in groups], "odds", along_people),
        _node("Sigmoid", ["odds"], "scores"),
        _message((2, "gallery")),
    ]
    metadata = gallery_metadata(names, metadata | {"edgeface.features": first.features}, Method())
    metadata[_GROUPS] = json.dumps(entries)
    start = first.model[:2], _message((2, "edgeface")), _head(_GRAPH, sum(map(len, graph)))  # the IR version
    end = _message(
        *((number, bytes(value)) for number, value in header if number == _OPSET),
        *((_METADATA, _message((1, key), (2, value))) for key, value in metadata.items()),
    )
    return b"".join([*start, *graph, end])


# Parts of a graph. Joined, they are one graph. The numbers are those of onnx.proto.


def _node(operator: str, inputs: Sequence[str], output: str, *attributes: bytes) -> bytes:
    named = (2, output), (3, output), (4, operator)
    return _message((1, _message(*((1, name) for name in inputs), *named, *((5, a) for a in attributes))))


def _constant(name: str, array: Floats) -> bytes:
    sizes = ((1, size) for size in array.shape)
    return _message((5, _message(*sizes, (2, _FLOAT), (8, name), (9, array.astype("<f4").tobytes()))))


def _message(*numbered: tuple[int, int | str | bytes]) -> bytes:
    parts = []
    for number, value in numbered:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_head(number, len(data)), data]
    return b"".join(parts)


def _head(number: int, size: int) -> bytes:
    return _varint(number << 3 | 2) + _varint(size)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
