"""reduce, against TensorRT-RTX."""

import onnx

from tests.support.models import build, int64, normal, save
from tests.support.programs import WITH_TENSORRT, graftwork


def test_the_node_that_does_not_build(tensorrt):
    text = """g (float[n, 9000] x) => (float[n, 5000] y) { a = Mul(x, w)  b = Tanh(a)
        c, i = TopK(b, k)  y = Neg(c) }"""
    save(build(text, '"": 21', w=normal(9000), k=int64(5000)))
    graftwork("reduce", "model.onnx", "-o", "part.onnx", "--target", "tensorrt", *WITH_TENSORRT)
    part = onnx.load("part.onnx")
    assert [node.op_type for node in part.graph.node] == ["TopK"]
    assert not tensorrt.call("builds", part.SerializeToString())
    part.graph.initializer[0].raw_data = int64(5).tobytes()
    part.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 5
    assert tensorrt.call("builds", part.SerializeToString())
