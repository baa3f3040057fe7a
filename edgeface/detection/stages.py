"""Name a graph's nodes after the stage that they serve, so that a profile can be read by stage."""

import onnx
from spox import Var

from edgeface.graphs.constants import subgraphs, with_subgraphs
from edgeface.graphs.opset import op


class Stages:
    """spox names only inputs and outputs. So a stage's results pass through markers, which are then dropped.

    A marker is a CastLike, whose second input is its number.
    """

    def __init__(self) -> None:
        self._markers: list[tuple[str, str | None]] = []

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self._markers))

    def end(self, name: str, result: Var, alive: str | None = None) -> Var:
        """A stage's result, to go on with. `alive` labels one whose rows are the windows that are left."""
        self._markers.append((name, alive))
        return op.cast_like(result, op.const(len(self._markers) - 1, result.unwrap_tensor().dtype))

    def name_nodes(self, graph: onnx.GraphProto) -> dict[str, str]:
        """Rename in place. Returns, for each `alive` label, the name of the node that makes its value."""
        nodes = list(with_subgraphs(graph.node))
        producers = {output: node for node in nodes for output in node.output}
        markers = {
            int(onnx.numpy_helper.to_array(producers[node.input[1]].attribute[0].t)): node
            for node in nodes
            if node.op_type == "CastLike"
        }
        renamed: dict[str, str] = {}
        alive = {}
        for number, marker in sorted(markers.items()):
            (stage, label), waiting = self._markers[number], [marker.input[0]]
            while waiting:
                if (node := producers.get(name := waiting.pop())) is not None and name not in renamed:
                    node.name = f"{stage}/{node.name}"
                    renamed |= {output: f"{stage}/{output}" for output in node.output}
                    waiting += [*node.input, *(out.name for each in node.attribute for out in each.g.output)]
            renamed[marker.output[0]] = renamed[marker.input[0]]
            if label:
                alive[label] = producers[marker.input[0]].name
        for part in subgraphs(graph):
            del part.value_info[:]
            for node in list(part.node):
                if node.op_type == "CastLike":
                    part.node.remove(node)
                    part.node.remove(producers[node.input[1]])
                node.input[:] = [renamed.get(name, name) for name in node.input]
                node.output[:] = [renamed.get(name, name) for name in node.output]
            for output in part.output:
                output.name = renamed.get(output.name, output.name)
        return alive
