"""Name a graph's nodes after the stage that they serve, so that a profile can be read by stage."""

from collections.abc import Iterable

import onnx
from spox import Var

from edgeface.graphs.constants import with_subgraphs


class Stages:
    """spox names only inputs and outputs, so each stage's results are built as outputs, then dropped."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.markers: dict[str, Var] = {}
        self._alive: dict[str, str] = {}

    def end(self, name: str, results: Iterable[Var | None], alive: tuple[str, Var] | None = None) -> None:
        """Close a stage. `alive` labels the result whose rows are the windows that are left."""
        self.names.append(name)
        for index, result in enumerate(result for result in results if result is not None):
            self.markers[f"{name}:{index}"] = result
            if alive and alive[1] is result:
                self._alive[alive[0]] = f"{name}:{index}"

    def name_nodes(self, graph: onnx.GraphProto) -> dict[str, str]:
        """Rename in place. Returns, for each `alive` label, the name of the node that makes its value."""
        producers = {output: node for node in graph.node for output in node.output}
        public = {output.name for output in graph.output} - self.markers.keys()
        renamed: dict[str, str] = {}
        for marker in self.markers:
            stage, waiting = marker.partition(":")[0], list(producers[marker].input)
            while waiting:
                node = producers.get(waiting.pop())
                if node is not None and node.output[0] not in renamed:
                    for inner in with_subgraphs([node]):
                        inner.name = f"{stage}/{inner.name}"
                        waiting += inner.input
                    renamed |= {output: f"{stage}/{output}" for output in node.output}
        alive = {label: producers[producers[marker].input[0]].name for label, marker in self._alive.items()}
        for marker in self.markers:
            graph.node.remove(producers[marker])
        del graph.output[len(public) :]
        del graph.value_info[:]
        for node in with_subgraphs(graph.node):
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
        return alive
