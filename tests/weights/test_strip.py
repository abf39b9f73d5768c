"""strip: what goes, what stays, and how it is marked."""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.support import models
from tests.support.models import (
    by_name,
    from_nodes,
    int64,
    integers,
    linear,
    load_tensors,
    normal,
    save,
)
from tests.support.programs import ROOT, graftwork, polygraphy, refusal

V = normal(8)
M = normal(8, 8)
Q = integers(8, 8)
ZEROS = np.zeros(8, np.int8)

# In each case, constants whose names start with w must go and all others must stay.
CASES = {
    "conv": ("y = Conv(x, w, wb)", {"w": normal(1, 3, 3, 3), "wb": normal(1)}),
    "matmul and its bias": ("h = MatMul(x, w)\n y = Add(wb, h)", {"w": M, "wb": V}),
    "vector on the left": ("y = MatMul(w, x)", {"w": V}),
    "batch norm": ("y = BatchNormalization(x, w1, w2, w3, w4)", {f"w{n}": V for n in range(1, 5)}),
    "layer norm, spelled out": (
        "p = Pow(x, two)\n e = Add(p, eps)\n g = Mul(e, wg)\n y = Add(g, wb)",
        {"two": np.float32(2), "eps": normal(1), "wg": V, "wb": V},
    ),
    "lstm": (
        "y = LSTM <hidden_size = 2> (x, w, wr, wb, lengths, state)",
        {
            "w": normal(1, 8, 8),
            "wr": normal(1, 8, 2),
            "wb": normal(1, 16),
            "lengths": np.ones(3, np.int32),
            "state": normal(1, 3, 2),
        },
    ),
    "small table": ("y = Gather(w, x)", {"w": normal(2, 4)}),
    "large indices": ("y = Gather(x, indices)", {"indices": np.arange(2048)}),
    "table of indices": (
        "i = Gather(lookup, x)\n y = Gather(w, i)",
        {"lookup": np.arange(2048), "w": M},
    ),
    "sliced positions": (
        "n = Shape(x)\n p = Slice(positions, start, n)\n e = Gather(w, p)\n "
        "s = Slice(wp, start, n)\n y = Sum(x, e, s)",
        {"positions": np.arange(2048), "start": int64(0), "w": M, "wp": M},
    ),
    "positions times frequencies": (
        "f = Cast <to = 1> (positions)\n y = MatMul(f, x)",
        {"positions": np.arange(64).reshape(8, 8)},
    ),
    "class token": (
        "n = Shape(x)\n e = Expand(w, n)\n y = Concat <axis = 1> (e, x)",
        {"w": normal(1, 1, 8)},
    ),
    "shapes": (
        'r = Reshape(x, shape)\n y = Resize(r, "", scales)',
        {"shape": int64(2, 4), "scales": V},
    ),
    "shape arithmetic in floats": (
        "n = Shape(x)\n f = Cast <to = 1> (n)\n m = Mul(f, factors)\n s = Cast <to = 7> (m)\n "
        "y = Reshape(x, s)",
        {"factors": V},
    ),
    "shape from an input": (
        "m = Mul(x, factors)\n s = Cast <to = 7> (m)\n y = Expand(x, s)",
        {"factors": V},
    ),
    "mask": ("y = Where(mask, x, low)", {"mask": M > 0, "low": np.float32(-1e9)}),
    "Q and DQ before a conv": (
        "q = QuantizeLinear(w, scale, zero)\n d = DequantizeLinear(q, scale, zero)\n "
        "y = Conv(x, d)",
        {"w": normal(4, 8, 1, 1), "scale": V, "zero": ZEROS},
    ),
    "quantized weights and bias": (
        "a = DequantizeLinear(w, scale, zero)\n b = DequantizeLinear(wb, scale)\n"
        "c = DequantizeLinear(w4, blocks)\n h = Gemm(x, a, b)\n y = MatMul(h, c)",
        {
            "w": Q.astype(np.uint8),
            "scale": V,
            "zero": ZEROS.astype(np.uint8),
            "wb": ZEROS.astype(np.int32),
            "w4": Q.astype(ml_dtypes.int4),
            "blocks": M,
        },
    ),
    "qlinear conv": (
        "y = QLinearConv(x, s, z, w, scale, zero, s, z, wb)",
        {
            "s": np.float32(1),
            "z": np.int8(0),
            "w": integers(8, 4, 1, 1),
            "scale": V,
            "zero": ZEROS,
            "wb": ZEROS.astype(np.int32),
        },
    ),
    "dynamic quantization": (
        "q, s, z = DynamicQuantizeLinear(x)\n i = MatMulInteger(q, w, z, zero)\n "
        "f = Cast <to = 1> (i)\n"
        "both = Mul(s, scale)\n r = Mul(f, both)\n y = Add(r, wb)",
        {"w": Q, "zero": ZEROS, "scale": V, "wb": V},
    ),
    "dequantization, spelled out": (
        "f = Cast <to = 1> (w)\n c = Sub(f, zero)\n d = Mul(c, scale)\n y = MatMul(x, d)",
        {"w": Q, "zero": V, "scale": V},
    ),
    "scale computed from the weight": (
        "m = ReduceMax(w)\n q = QuantizeLinear(w, m)\n d = DequantizeLinear(q, m)\n "
        "y = MatMul(x, d)",
        {"w": M},
    ),
    "scales looked up": (
        "q = Gather(w, x)\n s = Gather(scales, x)\n y = DequantizeLinear(q, s)",
        {"w": Q, "scales": V},
    ),
    "plugin": (
        "y = Mystery(x, w, wv, shape, eps)",
        {"w": M, "wv": V, "shape": int64(8, 8), "eps": np.float32(1)},
    ),
    "quantized plugin": ("y = trt.Int8Gemm(x, w, scale, zeros)", {"w": Q, "scale": V, "zeros": Q}),
    "MatMulNBits": (
        "y = com.microsoft.MatMulNBits(x, w, scale, zero)",
        {"w": Q.astype(np.uint8), "scale": M, "zero": Q.astype(np.uint8)},
    ),
    "attention mask and learned position bias": (
        "a = Add(x, w)\n b = Add(a, mask)\n r = Reshape(b, shape)\n y = Softmax(r)",
        {"w": M, "mask": np.triu(np.full((8, 8), -np.inf, np.float32), 1), "shape": int64(-1, 8)},
    ),
    "filter bank": (
        "m = MatMul(x, bank)\n e = Add(m, eps)\n y = Log(e)",
        {"bank": M, "eps": np.float32(1)},
    ),
    "left behind": ("y = Neg(x)", {"w": M, "shape": int64(8, 8)}),
    "fake quantization": (
        "d = Div(w, scale)\n r = Round(d)\n m = Mul(r, scale)\n y = MatMul(x, m)",
        {"w": M, "scale": V},
    ),
    "packed plugin weight": (
        "y = trt.Gptq(x, weight, scales, qzeros, order)",
        {
            "weight": Q.astype(np.int32),
            "scales": M,
            "qzeros": Q.astype(np.int32),
            "order": Q.astype(np.int32),
        },
    ),
    "MatMulBnb4": (
        "y = com.microsoft.MatMulBnb4(x, w, absmax)",
        {"w": np.ones(2048, np.uint8), "absmax": V},
    ),
    "QLinearAdd": (
        "y = com.microsoft.QLinearAdd(x, s, z, w, s, z, s, z)",
        {"w": ZEROS, "s": np.float32(1), "z": np.int8(0)},
    ),
    "constant nodes in a body": (
        "y = If <then_branch = g () => (float[] r) { w = Constant <value = float[2] {1, 2}> ()\n "
        "r = Mul(x, w) },"
        " else_branch = g () => (float[] r) { s = Constant <value = int64[2] {1, 2}> ()\n "
        "r = Reshape(wo, s) }> (x)"
        "\n z = Add(x, y)",
        {"wo": normal(2)},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_weights_go_and_all_else_stays(case):
    nodes, constants = CASES[case]
    report = graftwork("strip", save(from_nodes(nodes, **constants)), "-o", "s.onnx")
    before, after = load_tensors("model.onnx"), load_tensors("s.onnx")
    weights = {name for name in before if name.startswith("w")}
    assert set(by_name(report["stripped"])) == weights
    remaining = 0
    for name, tensor in before.items():
        if name in weights:
            assert after[name] == TensorProto(
                name=tensor.name,
                dims=tensor.dims,
                data_type=tensor.data_type,
                raw_data=b"",
                doc_string="TRT_WEIGHTLESS/",
            )
        else:
            assert after[name] == tensor
            remaining += onnx.numpy_helper.to_array(tensor).nbytes
    assert report["remaining_bytes"] == remaining


@pytest.mark.parametrize("doc", ["", "A model."])
def test_the_file_equals_polygraphys_for_a_plain_model(doc):
    nodes = "a = Conv(x, c, b)\n h = Gemm <transB = 1> (a, sparse)\n y = MatMul(h, wrong_axis)"
    sparse = models.pruned(M, 1)
    model = from_nodes(nodes, c=normal(8, 4, 3, 3), b=V, sparse=sparse, wrong_axis=sparse)
    model.doc_string = doc
    graftwork("surgeon", "weight-strip", save(model), "-o", "ours.onnx")
    polygraphy("surgeon", "weight-strip", "model.onnx", "-o", "theirs.onnx")
    assert Path("ours.onnx").read_bytes() == Path("theirs.onnx").read_bytes()
    assert load_tensors("ours.onnx")["sparse"].doc_string == "TRT_WEIGHTLESS/SPARSE_2_4"


def test_a_copy_of_a_weight_on_a_function_call_goes_too():
    model = from_nodes(
        "y = local.F <copy = float[2] {1, 2}, read = float[2] {3, 4}> (x)",
        '<domain: "local", opset_import: ["": 21]>\n'
        "F <copy, read> (p) => (q) { q = Mystery <table: tensor = @read> (p) }",
    )
    report = graftwork("strip", save(model), "-o", "s.onnx")
    assert list(by_name(report["stripped"])) == ["y.copy"]


def test_weights_in_sparse_tensors_and_lists_go_too():
    secret = np.float32([1.25, -7.5, 3.125])

    def sparse(name):
        parts = map(onnx.numpy_helper.from_array, (secret, int64(1, 9, 20)), (name, ""))
        return helper.make_sparse_tensor(*parts, [8, 3])

    model = models.build(
        """g (float[2, 8] x) => (float[2, 3] y) {
             v = Constant <value_float = 0.0> ()
             b = Constant <value_floats = [1.25, -7.5, 3.125]> ()
             p = MatMul(x, w)  q = MatMul(x, v)  r = MatMul(x, kept)  y = Sum(p, q, r, b) }"""
    )
    model.graph.node[0].attribute[0].CopyFrom(helper.make_attribute("sparse_value", sparse("v")))
    model.graph.sparse_initializer.extend([sparse("w"), sparse("kept")])
    Path("keep.txt").write_text("kept\n")
    graftwork("strip", save(model), "-o", "s.onnx", "--exclude-list", "keep.txt")
    assert list(onnx.load("s.onnx").graph.sparse_initializer) == [sparse("kept")]
    assert Path("s.onnx").read_bytes().count(secret[:1].tobytes()) == 1
    graftwork("reconstruct", "s.onnx", "-o", "proxy.onnx")
    assert np.isfinite(models.run_model("proxy.onnx", x=normal(2, 8))[0]).all()


def test_a_sparse_mask_stays():
    model = from_nodes("s = Add(x, mask)  y = Softmax(s)")
    parts = map(onnx.numpy_helper.from_array, (np.float32([-1e9] * 2), int64(1, 6)), ("mask", ""))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [4, 4]))
    graftwork("strip", save(model), "-o", "s.onnx")
    assert onnx.load("s.onnx").graph.sparse_initializer == model.graph.sparse_initializer


def test_a_weight_in_a_function_s_list_attribute_is_never_left_unseen():
    function = """<domain: "local", opset_import: ["": 21]> F <b: floats = [1.5, 2.0]> (p) => (q) {
        k = Constant <value_floats: floats = @b> ()  q = %s }"""
    bias = save(from_nodes("y = local.F(x)", function % "Add(p, k)"))
    assert "attribute 'b'" in refusal("strip", bias, "-o", "s.onnx")
    scales = from_nodes("y = local.F(x)", function % 'Resize(p, "", k)')
    graftwork("strip", save(scales), "-o", "s.onnx")
    assert onnx.load("s.onnx").functions == scales.functions


def test_weights_left_on_disk_by_stripping_in_place_are_named():
    report = graftwork("strip", save(linear(M), external=True), "-o", "model.onnx")
    assert "model.onnx.data" in report["warnings"][0]


def test_one_dense_group_at_the_end_makes_a_weight_dense():
    weight = models.pruned(normal(512, 700), 0)
    weight[-4:, -1] = 1
    assert not graftwork("strip", save(linear(weight)), "-o", "s.onnx")["stripped"][0]["is_2_4"]


def test_data_in_typed_fields_is_removed():
    model = linear(M)
    model.graph.initializer[0].CopyFrom(
        helper.make_tensor("w", TensorProto.FLOAT, [8, 8], M.flatten())
    )
    graftwork("strip", save(model), "-o", "s.onnx")
    assert not load_tensors("s.onnx")["w"].float_data
    graftwork("reconstruct", "s.onnx", "-o", "r.onnx")
    onnx.checker.check_model("r.onnx", full_check=True)


@pytest.mark.parametrize("external", [False, True])
def test_a_second_run_changes_nothing(external):
    model = from_nodes(
        "h = MatMul(x, w)\n y = Gather(h, i)", w=models.pruned(M, 0), i=np.arange(200)
    )
    model.doc_string = model.graph.initializer[0].doc_string = "earlier"
    graftwork("strip", save(model, external=external), "-o", "out/s.onnx")
    first = models.files_in("out")
    report = graftwork("strip", "out/s.onnx", "-o", "out/s.onnx")
    assert (report["stripped"], report["already_stripped"]) == ([], 1)
    assert models.files_in("out") == first
    assert len(first) == 1 + external


@pytest.mark.parametrize(
    "content",
    [
        b"shared\nmissing\n",
        b"\xef\xbb\xbfshared \r\n\r\n\tmissing",
        b"shared\xc2\xa0\rmissing\r",
        "shared\r\nmissing\r\n".encode("utf-16"),
        "\ufeffshared\nmissing".encode("utf-16-be"),
    ],
)
def test_an_excluded_weight_stays_however_many_nodes_use_it(content):
    nodes = "a = MatMul(x, shared)\n b = MatMul(a, shared)\n y = MatMul(b, w)"
    Path("keep.txt").write_bytes(content)
    report = graftwork(
        "strip",
        save(from_nodes(nodes, shared=M, w=M)),
        "-o",
        "s.onnx",
        "--exclude-list",
        "keep.txt",
    )
    assert load_tensors("s.onnx")["shared"].raw_data == M.tobytes()
    assert list(by_name(report["stripped"])) == ["w"]
    assert report["warnings"] == ["the excluded name 'missing' is not in the model"]


def test_a_bad_exclude_list_is_an_error():
    command = ["strip", save(linear(M)), "-o", "s.onnx", "--exclude-list"]
    assert "keep.txt: cannot open" in refusal(*command, "keep.txt")
    assert "not a text file" in refusal(*command, "model.onnx")
    assert not Path("s.onnx").exists()


def test_external_data_can_be_ignored():
    save(linear(M), external=True)
    Path("model.onnx.data").unlink()
    report = graftwork("strip", "model.onnx", "-o", "s.onnx", "--ignore-external-data")
    assert load_tensors("s.onnx")["w"].doc_string == "TRT_WEIGHTLESS/"
    assert "marked dense unseen" in report["warnings"][0]
    error = refusal("convert", "model.onnx", "-o", "c.onnx", "--ignore-external-data", status=2)
    assert "tensor 'w': the data in 'model.onnx.data'" in error
    assert not Path("c.onnx").exists()


TRACE = 'File "/home/me/secret/net.py", line 8, in forward\n    return self.trick(x)'


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from messages_in(inner)


@pytest.mark.parametrize(
    "note",
    [
        TRACE,
        "secret/net.py(12): forward\n",
        "converted from secret",
        r"C:\secret\net",
        "/home/secret/a",
    ],
)
def test_source_notes_go_wherever_they_are(note):
    nodes = """h = local.f(x, w)  k = Constant <value = float[2] {1, 2}> ()
        y = If(c) <then_branch = t () => (float[] a) { a = Gather(h, i) },
                   else_branch = e () => (float[] b) { b = Pow(h, k) }>"""
    function = """<domain: "local", opset_import: ["": 21]>
        f (p, q) => (r) { r = Gemm <transB = 1> (p, q) }"""
    model = from_nodes(nodes, function, w=M, c=np.True_, i=int64(0))
    model.graph.value_info.append(helper.make_tensor_value_info("h", TensorProto.FLOAT, None))
    for message in list(messages_in(model)):
        if hasattr(message, "doc_string"):
            message.doc_string = note
        if hasattr(message, "metadata_props"):
            message.metadata_props.add(key="origin", value=note)
    graftwork("strip", save(model), "-o", "s.onnx")
    assert b"secret" not in Path("s.onnx").read_bytes()
    assert onnx.load("s.onnx").doc_string == "TRT_WEIGHTLESS"
    assert graftwork("strip", "s.onnx", "-o", "again.onnx")["removed_notes"] == 0
    assert Path("again.onnx").read_bytes() == Path("s.onnx").read_bytes()


def test_what_programs_and_people_need_stays():
    model = linear(M)
    model.graph.doc_string = "Takes and/or gives 1/2, see https://example.com/models/net"
    model.graph.node[0].name = "/encoder/layer.0/MatMul"
    model.graph.node[0].metadata_props.add(key="precision", value="fp16")
    kept = {"vocabulary": "a\n/usr/bin\nsetup.py", "names": '{"0": "/m/01g317"}', "ipa": "/a/ /b/"}
    helper.set_model_props(model, kept)
    assert graftwork("strip", save(model), "-o", "s.onnx")["removed_notes"] == 0
    stripped = onnx.load("s.onnx")
    assert stripped.metadata_props == model.metadata_props
    assert (stripped.graph.doc_string, stripped.graph.node) == (
        model.graph.doc_string,
        model.graph.node,
    )


def test_the_network_builders_own_notes_go():
    model = onnx.load(ROOT / "tests" / "compatibility" / "0.1" / "built.onnx")
    (record,) = (entry for entry in model.metadata_props if entry.key == "graftwork.checkpoint")
    config = {"_name_or_path": "/home/secret/run", "hidden_size": 8}
    record.value = json.dumps(json.loads(record.value) | {"config": json.dumps(config)})
    assert b"graftwork.source" in save(model).read_bytes()
    graftwork("strip", "model.onnx", "-o", "s.onnx")
    assert not re.search(rb"graftwork\.source|\.py|\.cpp|secret", Path("s.onnx").read_bytes())

    graftwork("reconstruct", "s.onnx", "-o", "r.onnx")
    graftwork("prune", "r.onnx", "-o", "p.onnx", "--save-checkpoint", "saved")
    assert json.loads(Path("saved/config.json").read_text()) == config | {"_name_or_path": ""}
