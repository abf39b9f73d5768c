"""Reading and writing ONNX loses nothing."""

import resource
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support import models
from tests.support.models import files_in, from_nodes, linear, load_arrays, normal, save
from tests.support.node_tests import is_in_sample
from tests.support.programs import graftwork, refusal, run

BACKEND_MODELS = sorted((Path(onnx.__file__).parent / "backend" / "test" / "data").rglob("*.onnx"))
NUMBER_TYPES = sorted(set(TensorProto.DataType.values()) - {0, TensorProto.STRING})
UNKNOWN_FIELD = b"\xc2\x3e\x05extra"  # Field 1000.


def assert_comes_back(model):
    graftwork("convert", save(model), "-o", "copy.onnx")
    assert Path("copy.onnx").read_bytes() == model.SerializeToString()


def holding(*tensors):
    model = from_nodes("y = Identity(x)")
    model.graph.initializer.extend(tensors)
    return model


@pytest.mark.slow
def test_each_backend_model_comes_back_byte_for_byte(tmp_path):
    def differs(numbered):
        copy = tmp_path / f"{numbered[0]}.onnx"
        result = run("convert", numbered[1], "-o", copy)
        return result.returncode != 0 or copy.read_bytes() != numbered[1].read_bytes()

    chosen = [path for path in BACKEND_MODELS if is_in_sample(path.parent.name)]
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(differs, enumerate(chosen)))
    assert len(chosen) > 350
    assert [path for path, bad in zip(chosen, verdicts, strict=True) if bad] == []


@pytest.mark.slow
@pytest.mark.parametrize("raw", [False, True], ids=["typed", "raw"])
@pytest.mark.parametrize("dtype", NUMBER_TYPES, ids=TensorProto.DataType.Name)
def test_every_dtype_is_read_from_either_kind_of_field(dtype, raw):
    values = models.integers(3, 7001, low=-100, high=100).astype(
        helper.tensor_dtype_to_np_dtype(dtype)
    )
    if dtype == TensorProto.FLOAT8E8M0:
        values = np.exp2(models.integers(3, 7001).astype(np.float32)).astype(values.dtype)
    tensor = numpy_helper.from_array(values, "t")
    if not raw:
        tensor = helper.make_tensor("t", dtype, values.shape, values.flatten())
    expected = numpy_helper.to_array(tensor)
    assert_comes_back(holding(tensor))

    graftwork("convert", "model.onnx", "-o", "split.onnx", "--save-external-data")
    assert Path("split.onnx").stat().st_size < 1000
    models.assert_same_bits(load_arrays("split.onnx")["t"], expected)

    preview = graftwork("inspect", "model.onnx", "--show", "weights")["weights"][0]["preview"]
    if not np.iscomplexobj(expected):
        shown = [float(number) for number in preview.split(", ")[:-1]]
        np.testing.assert_allclose(shown, expected.flatten()[:6].astype(np.float64), rtol=1e-4)


def test_strings_stay_inline_and_can_be_read():
    words = [b"first", b"", b"x" * 50000, *(b"word%d" % number for number in range(9000))]
    assert_comes_back(
        holding(TensorProto(name="t", data_type=8, dims=[len(words)], string_data=words))
    )
    assert (
        graftwork("convert", "model.onnx", "-o", "o.onnx", "--save-external-data")["output_data"]
        is None
    )
    preview = graftwork("inspect", "model.onnx", "--show", "weights")["weights"][0]["preview"]
    assert preview.startswith('"first", "", "xxx')
    assert preview.endswith('"word2", ...')


def delimited(number, content):
    assert len(content) < 128
    return bytes([number << 3 | 2, len(content)]) + content


@pytest.mark.parametrize("between", [b"", delimited(12, b"doc")], ids=["adjacent", "interleaved"])
def test_typed_fields_need_not_be_packed(between):
    floats = TensorProto(name="f", data_type=TensorProto.FLOAT, dims=[3]).SerializeToString()
    floats += b"\x25" + struct.pack("<f", 1) + between + delimited(4, struct.pack("<2f", 2, 3))
    longs = TensorProto(name="i", data_type=TensorProto.INT64, dims=[3]).SerializeToString()
    longs += delimited(7, b"\x04") + between + b"\x38\x05\x38\x06"
    # Protobuf merges a second graph field into the first.
    extra = delimited(7, delimited(5, floats) + delimited(5, longs))
    Path("model.onnx").write_bytes(holding().SerializeToString() + extra)

    weights = graftwork("inspect", "model.onnx", "--show", "weights")["weights"]
    assert [weight["preview"] for weight in weights] == ["1, 2, 3", "4, 5, 6"]
    graftwork("convert", "model.onnx", "-o", "copy.onnx")
    assert {name: array.tolist() for name, array in load_arrays("copy.onnx").items()} == {
        "f": [1, 2, 3],
        "i": [4, 5, 6],
    }


def decorated_model():
    """A model with everything that Graftwork does not need to understand."""
    model = from_nodes(
        "h = MatMul(x, w)\n y = local.Twice <factor = 2.0> (h)",
        '<domain: "local", opset_import: ["": 21]>\n'
        "Twice <factor, spare: int = 3> (a) => (b) {"
        " k = Constant <value_float: float = @factor> () b = Mul(a, k) }",
        w=normal(8, 64),
    )
    graph = model.graph
    model.producer_name, model.domain, model.model_version = "someone", "org.example", 7
    for name in ("stale", "h", "x", "w", "h"):
        graph.value_info.append(helper.make_tensor_value_info(name, 1, ["n", None, 4], "doc"))
    graph.value_info[1].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.value_info.append(helper.make_tensor_sequence_value_info("list", 1, [2]))
    graph.initializer.add(name="future", data_type=99, dims=[5], raw_data=b"abc")
    graph.initializer.add(name="future_typed", data_type=99, dims=[5], int32_data=[1, 2])
    values = numpy_helper.from_array(normal(300), "sparse")
    indices = numpy_helper.from_array(np.arange(300))
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [999]))
    graph.quantization_annotation.add(tensor_name="h")
    graph.node[0].device_configurations.add(configuration_id="two")
    training = model.training_info.add()
    training.algorithm.CopyFrom(
        models.build("step () => (float[] w2) { w2 = Mul(w, rate) }", rate=normal(8, 64)).graph
    )
    training.update_binding.add(key="w", value="w2")
    for part in (
        model,
        graph,
        graph.node[0],
        graph.initializer[0],
        graph.input[0],
        model.functions[0],
    ):
        part.doc_string = "about " + type(part).__name__
        part.metadata_props.add(key="k", value="v")
        part.MergeFromString(UNKNOWN_FIELD)
    for part in (model.opset_import[0], graph.node[1].attribute[0], training):
        part.MergeFromString(UNKNOWN_FIELD)
    return model


def test_what_is_not_modelled_survives_every_command():
    original = decorated_model()
    assert_comes_back(original)
    graftwork("prune", "model.onnx", "-o", "out.onnx")
    Path("keep.txt").write_text("sparse\n")
    graftwork("strip", "out.onnx", "-o", "out.onnx", "--exclude-list", "keep.txt")
    graftwork("reconstruct", "out.onnx", "-o", "out.onnx", "--save-external-data")
    graftwork("convert", "out.onnx", "-o", "out.onnx", "--inline")

    result = onnx.load("out.onnx")
    assert models.is_two_four(numpy_helper.to_array(result.graph.initializer[0]), 0)
    result.graph.initializer[0].raw_data = original.graph.initializer[0].raw_data
    assert result.SerializeToString() == original.SerializeToString()


def test_external_data_stays_external_and_can_come_back_inline():
    weight = normal(64, 512)
    save(linear(weight), external=True)
    graftwork("convert", "model.onnx", "-o", "new/folder/copy.onnx")
    assert sorted(files_in("new")) == ["new/folder/copy.onnx", "new/folder/copy.onnx.data"]
    onnx.checker.check_model("new/folder/copy.onnx", full_check=True)
    x = normal(1, 64)
    np.testing.assert_allclose(
        models.run_model("new/folder/copy.onnx", x=x)[0], x @ weight, atol=1e-4
    )

    graftwork("convert", "new/folder/copy.onnx", "-o", "inline.onnx", "--inline")
    assert Path("inline.onnx").read_bytes() == linear(weight).SerializeToString()


@pytest.mark.parametrize("name", [None, "weights.bin", "sub/weights.bin"])
def test_the_data_file_has_a_fixed_name_and_is_never_appended_to(name):
    """Polygraphy names it by a UUID, or appends to it."""
    save(linear(normal(64, 32)))
    command = [
        "convert",
        "model.onnx",
        "-o",
        "out/m.onnx",
        "--save-external-data",
        *filter(None, [name]),
    ]
    graftwork(*command)
    first = files_in("out")
    graftwork(*command)
    assert files_in("out") == first
    assert len(first[f"out/{name or 'm.onnx.data'}"]) == 64 * 32 * 4
    models.assert_same_bits(load_arrays("out/m.onnx")["w"], normal(64, 32))


@pytest.mark.parametrize(
    ("threshold", "expected"), [("0", {"w", "b"}), ("2K", {"w"}), ("1M", set())]
)
def test_the_threshold_never_moves_what_shape_inference_reads(threshold, expected):
    text = "g (float[1, 16] x) => (float[4, 8] y) { h = Gemm(x, w, b)\n y = Reshape(h, s) }"
    save(models.build(text, w=normal(16, 32), b=normal(32), s=models.int64(4, 8)))
    graftwork(
        "convert",
        "model.onnx",
        "-o",
        "o.onnx",
        "--external-data-size-threshold",
        threshold,
    )
    tensors = onnx.load("o.onnx", load_external_data=False).graph.initializer
    assert {tensor.name for tensor in tensors if tensor.external_data} == expected
    onnx.checker.check_model("o.onnx", full_check=True)
    assert models.run_model("o.onnx", x=normal(1, 16))[0].shape == (4, 8)


def test_tensors_that_share_a_range_still_share_it():
    model = onnx.load(save(linear(normal(64, 32)), external=True), load_external_data=False)
    model.graph.initializer.append(model.graph.initializer[0])
    model.graph.initializer[1].name = "twin"
    assert graftwork("convert", save(model), "-o", "o.onnx")["output_data"]["bytes"] == 64 * 32 * 4
    models.assert_same_bits(load_arrays("o.onnx")["twin"], normal(64, 32))


def test_more_data_files_than_descriptors():
    arrays = {f"t{index}": normal(16) + index for index in range(400)}
    model = from_nodes("y = Identity(x)", **arrays)
    onnx.save(
        model, "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0
    )

    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

    graftwork("convert", "m.onnx", "-o", "out/m.onnx", preexec_fn=few_descriptors)
    np.testing.assert_equal(load_arrays("out/m.onnx"), arrays)


def test_data_can_be_in_another_folder():
    save(linear(normal(64, 32)), external=True)
    Path("elsewhere").mkdir()
    Path("model.onnx.data").rename("elsewhere/model.onnx.data")
    assert "--external-data-dir" in refusal("convert", "model.onnx", "-o", "o.onnx")
    graftwork("convert", "model.onnx", "-o", "o.onnx", "--load-external-data", "elsewhere")
    models.assert_same_bits(load_arrays("o.onnx")["w"], normal(64, 32))


def test_nodes_out_of_order_are_sorted():
    save(models.build("g (float[2] x) => (float[2] y) { y = Neg(h)\n h = Relu(x) }"))
    assert "topologically sorted" in refusal("check", "model.onnx")
    graftwork("convert", "model.onnx", "-o", "o.onnx")
    onnx.checker.check_model("o.onnx", full_check=True)
