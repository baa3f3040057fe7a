import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from spox import Tensor, argument

from edgeface.graphs.compaction import compact
from edgeface.graphs.constants import with_subgraphs
from edgeface.graphs.opset import build, op
from edgeface.graphs.quantization import dequantize_graph, quantize_graph


def example():
    x, chosen = argument(Tensor(np.int64, (3,))), argument(Tensor(np.bool_, ()))
    outer = op.identity(op.add(op.add(x, op.const(2)), op.const(2)))

    def twice_and_used():
        product = op.mul(outer, op.const(2))
        return [op.identity(product), op.identity(product), op.neg(product)]

    def outer_and_constant():
        return [op.identity(outer), op.const([2, 2, 2]), op.const([2, 2, 2])]

    results = op.if_(chosen, then_branch=twice_and_used, else_branch=outer_and_constant)
    return build({"x": x, "chosen": chosen}, dict(zip("abcd", [*results, outer], strict=True)))


@pytest.mark.parametrize(
    ("chosen", "wanted"),
    [(True, [[8, 10, 12], [8, 10, 12], [-8, -10, -12]]), (False, [[4, 5, 6], [2, 2, 2], [2, 2, 2]])],
)
def test_a_branch_still_returns_repeated_outer_and_constant_values(chosen, wanted):
    compact((model := example()).graph)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    got = session.run(list("abcd"), {"x": np.arange(3), "chosen": np.array(chosen)})
    assert_array_equal(got, [*wanted, [4, 5, 6]])


def test_equal_constants_become_one_initializer():
    compact((model := example()).graph)
    assert "Constant" not in {node.op_type for node in with_subgraphs(model.graph.node)}
    assert len(model.graph.initializer) == 1


@pytest.mark.parametrize(("step", "nodes", "wanted"), [(0.5, 0, [0, 8, 200]), (1, 2, [0, 4, 100])])
def test_bytes_pass_as_they_are_only_between_equal_steps(step, nodes, wanted):
    x = argument(Tensor(np.uint8, (3,)))
    compact((model := build({"x": x}, {"y": quantize_graph(dequantize_graph(x, 0.5), step)})).graph)
    assert sum(node.op_type.endswith("Linear") for node in model.graph.node) == nodes
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert_array_equal(session.run(None, {"x": np.uint8([0, 8, 200])})[0], wanted)
