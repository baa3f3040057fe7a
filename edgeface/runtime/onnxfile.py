"""What an ONNX file says of itself, read before onnxruntime sees it and without the onnx package.

onnxruntime follows a tensor's reference to another file as it loads a model, so the check must come first.
The numbers are field numbers in onnx.proto.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

# For each message that can hold a tensor or a node, the fields that lead there.
_CHILDREN = {
    "model": {7: "graph", 14: "metadata", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_NODE_DOMAIN = 7
_TENSOR_EXTERNAL_DATA = 13
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_DAMAGED = "damaged: it starts as an ONNX file, but some bytes of its structure have changed"


@dataclass
class Outline:
    metadata: dict[str, str] = field(default_factory=dict)
    domains: set[str] = field(default_factory=set)  # of the operators
    has_graph: bool = False
    has_external_data: bool = False


def outline(data: bytes, nodes: bool = True) -> Outline:
    """Raises a ValueError that says what is wrong if the bytes are not a whole protocol buffer.

    Reading the `nodes` takes most of the time. Without, it finds no domains and no external data.
    """
    try:
        list(fields(memoryview(data)))
    except EOFError:
        raise ValueError(f"truncated: it ends in the middle, after {len(data):,} bytes") from None
    try:
        return _walk(data, nodes)
    except (EOFError, UnicodeDecodeError):
        raise ValueError(_DAMAGED) from None


def _walk(data: bytes, nodes: bool) -> Outline:
    result = Outline()
    pending = [("model", memoryview(data))]
    while pending:
        kind, message = pending.pop()
        if kind == "metadata":
            entry = {number: str(value, "utf-8") for number, value in fields(message)}
            result.metadata[entry.get(1, "")] = entry.get(2, "")
            continue
        result.has_graph |= kind == "graph"
        if kind != "model" and not nodes:
            continue
        for number, value in fields(message):
            if number in _CHILDREN[kind]:
                pending.append((_CHILDREN[kind][number], value))
            elif (kind, number) == ("node", _NODE_DOMAIN):
                result.domains.add(str(value, "utf-8"))
            elif (kind, number) == ("tensor", _TENSOR_EXTERNAL_DATA):
                result.has_external_data = True
    return result


def fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and content of each field that is a string or a message."""
    position = 0
    while position < len(message):
        key, position = _varint(message, position)
        number, wire = key >> 3, key & 7
        if not 0 < key < 2**32 or not number or wire not in (_VARINT, _FIXED64, _BYTES, _FIXED32):
            raise ValueError(_DAMAGED)
        if wire == _VARINT:
            _, position = _varint(message, position)
            continue
        size, start = (
            _varint(message, position) if wire == _BYTES else (8 if wire == _FIXED64 else 4, position)
        )
        position = start + size
        if position > len(message):
            raise EOFError
        if wire == _BYTES:
            yield number, message[start:position]


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise EOFError
