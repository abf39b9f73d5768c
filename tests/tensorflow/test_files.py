"""Reading and writing TensorFlow's files, whole and damaged."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.programs import GRAFTWORK, ROOT, graftwork, measure, refusal, run
from tests.tensorflow.oracle import (
    assert_close,
    assert_frozen_like_signature,
    freeze,
    load_graph,
    normal,
    run_graph,
    save_checkpoint,
    save_module,
    session,
    v1,
)

V1 = {"write_version": v1.train.SaverDef.V1}
DTYPES = "float32 float64 float16 int8 uint8 int16 int32 int64 bool complex64 complex128"


def small_checkpoint(prefix="model/model.ckpt", value=2.0, **options):
    with session() as opened:
        weight = v1.get_variable("w", [100], initializer=v1.zeros_initializer())
        tf.multiply(v1.placeholder(tf.float32, [100], "x"), weight, "y")
        weight.load(np.full(100, value), opened)
        return save_checkpoint(opened, prefix, **options)


def frozen_weight(*arguments):
    return run_graph(freeze(*arguments)[1], "y:0", {"x:0": np.ones(100)})[0]


def test_the_table_of_operators_is_tensorflows():
    script = ROOT / "scripts" / "tensorflow_operators.py"
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert printed.stdout == (ROOT / "src/formats/tensorflow/operators.txt").read_text()


@pytest.mark.parametrize("options", [{}, V1, {"sharded": True}, {**V1, "sharded": True}], ids=str)
def test_checkpoints_of_each_version_and_type(options):
    values = {dtype: (normal(3, 5) * 100).astype(dtype) for dtype in DTYPES.split()}
    values |= {"text": np.array([b"", b"a\0b", b"c" * 300], object), "none": normal(0, 2)}
    values |= {"scalar": np.float32(3), "sliced": normal(9000, 3)}
    with (
        tf.Graph().as_default(),
        v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as opened,
    ):
        for index, (name, value) in enumerate(values.items()):
            with tf.device(f"/cpu:{index % 2}"):
                parts = {"partitioner": v1.fixed_size_partitioner(20), "shape": value.shape}
                given = {"initializer": tf.constant(value), **(parts if name == "sliced" else {})}
                tf.identity(v1.get_variable(name, **given), f"out_{name}")
        opened.run(v1.global_variables_initializer())
        folder = save_checkpoint(opened, **options)
    assert len(list(folder.glob("*-of-00002"))) == (2 if "sharded" in options else 0)
    outputs = [f"out_{name}:0" for name in values]
    _, graph = freeze(folder, "--outputs", *outputs)
    assert_close(run_graph(graph, outputs), values.values(), 0)


def test_a_variable_that_is_cut_into_shards_by_size():
    module = tf.Module()
    module.weight = tf.Variable(normal(40, 50, 6))
    module.serve = tf.function(lambda x: x * module.weight, input_signature=[tf.TensorSpec([6])])
    policy = tf.train.experimental.MaxShardSizePolicy(10_000)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(module, "saved", module.serve, options)
    assert len(list(Path("saved/variables").glob("*.data-*"))) > 3
    assert_frozen_like_signature("saved", x=normal(6))


def test_each_way_to_name_a_checkpoint():
    small_checkpoint("model/first.ckpt-1", 1.0)
    small_checkpoint("model/second.ckpt-2", 2.0)
    assert frozen_weight("model") == frozen_weight("model/checkpoint") == 2
    assert frozen_weight("model", "--ckpt", "first.ckpt-1") == 1
    for suffix in ("", ".index", ".meta", ".data-00000-of-00001"):
        assert frozen_weight(f"model/first.ckpt-1{suffix}") == 1
    assert "'second.ckpt-2' or 'first.ckpt-1'" in refusal("inspect", "model", "--ckpt", "third")
    Path("model/checkpoint").unlink()
    error = refusal("inspect", "model")
    assert "no file 'checkpoint'" in error
    assert "--ckpt, such as 'second.ckpt-2'" in error


@pytest.mark.parametrize("options", [{}, {**V1, "sharded": True}], ids=str)
def test_a_copied_folder_reads_its_own_weights(options):
    prefix = str(Path("model/model.ckpt").absolute())
    shutil.copytree(small_checkpoint(prefix, 1.0, **options), "moved ünïcode")
    small_checkpoint(prefix, 2.0, **options)
    assert frozen_weight("moved ünïcode") == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_as_windows_saves_it(encoding):
    folder = small_checkpoint()
    state = '# The latest\r\n\r\n  model_checkpoint_path : "C:\\\\runs\\\\model.ckpt" \r\n'
    (folder / "checkpoint").write_bytes(state.encode(encoding))
    assert frozen_weight(folder) == 2
    text = "# A comment\n" + text_format.MessageToString(load_graph("frozen.pb"))
    Path("graph.PBTXT").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert graftwork("diff", "frozen.pb", "graph.PBTXT")["identical"]


def test_the_other_spellings_of_text():
    Path("graph.pbtxt").write_text(
        """node: <name: 'y' op: "Con" 'st'; attr: [{key: "dtype", value {type: 1}},
           {key: "value" value {tensor {dtype: DT_FLOAT tensor_shape {dim {size: 0x5}}
            float_val: [-inf, 1e-3f, 2]}}}, {key: "_note" value {s: "\\x41\\101\\u00e9\\n"}}]>"""
    )
    graftwork("convert", "graph.pbtxt", "-o", "graph.pb")
    assert load_graph("graph.pb") == load_graph("graph.pbtxt")
    assert "-inf, 0.001, 2, 2, 2" in run("inspect", "graph.pb", "--show", "weights").stdout


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (
            'node {\n name: "a"\n opp: "Const" }',
            "line 3: there is no field 'opp'; did you mean 'op'",
        ),
        ('node { name: "a', "not closed"),
        ('node { name: "a"', "cut off"),
        ("node { attr { value { type: DT_REAL } } }", "'DT_REAL' is no value for type"),
        ('node { name: "a" op: "NoOp" } node { name: "a" op: "NoOp" }', "that of another node"),
        ('node { name: "a" op: "NoOp" input: "^b" }', "'b' is no node"),
        ('node { name: "a" op: "NoOp" input: "^a" }', "cycle"),
        ('node { name: "a" op: "Neg" input: "b" }', "its input 'b:0'"),
        ('node { name: "a b" op: "NoOp" }', "name that TensorFlow does not allow"),
        ('node { name: "a" op: "Placeholder" }', "lacks an attribute"),
        ("node { experimental_type { " + "args { " * 200, "100 deep"),
    ],
)
def test_a_faulty_graph_is_told_where(text, named):
    Path("graph.pbtxt").write_text(text)
    assert named in refusal("check", "graph.pbtxt")
    refusal("convert", "graph.pbtxt", "-o", "out.pb")
    assert not Path("out.pb").exists()


def test_a_graph_with_functions_and_unknown_parts_saves_whole():
    def body(x):
        for _ in tf.range(3):
            x = tf.cond(
                x[0] > 0, lambda x=x: tf.split(x, 2)[1] * tf.ones([2, 1]), lambda x=x: x[None]
            )[0]
        return x

    specs = tf.TensorSpec([None])
    graph = tf.function(body).get_concrete_function(specs).graph.as_graph_def(add_shapes=True)
    graph.node.add(name="custom", op="NotInTensorFlow", input=["x"], device="/gpu:1")
    graph.node.add(name="user", op="NotInTensorFlow", input=["custom:2", "^x"])
    graph.library.gradient.add(function_name="a", gradient_func="b")
    Path("graph.pb").write_bytes(graph.SerializeToString())
    for name in ("copy.pb", "copy.pbtxt"):
        assert "NotInTensorFlow" in graftwork("convert", "graph.pb", "-o", name)["warnings"][0]
        assert load_graph(name) == graph
    Path("later.pb").write_bytes(graph.SerializeToString() + b"\xa2\x06\x03new")
    graftwork("convert", "later.pb", "-o", "copy.pb")
    assert Path("copy.pb").read_bytes().endswith(b"\xa2\x06\x03new")
    assert "would lose it" in refusal("convert", "later.pb", "-o", "later.pbtxt")


@pytest.mark.parametrize(
    ("options", "file"),
    [({}, "model.ckpt.data-00000-of-00001"), ({}, "model.ckpt.index"), (V1, "model.ckpt")],
)
def test_damage_to_a_checkpoint_is_found(options, file):
    path = small_checkpoint(**options) / file
    whole = path.read_bytes()
    damages = {"checksum": whole[:20] + bytes([whole[20] ^ 1]) + whole[21:], "cut off": whole[:-9]}
    damages["Git LFS"] = b"version https://git-lfs.github.com/spec/v1\n"
    for named, content in damages.items():
        path.write_bytes(content)
        for command in (["check", "model"], ["freeze", "model", "-o", "out.pb"]):
            error = refusal(*command)
            assert named in error
            assert file in error
    path.unlink()
    refusal("freeze", "model", "-o", "out.pb")
    assert not Path("out.pb").exists()


def test_the_checkpoint_of_another_model_is_refused():
    small_checkpoint()
    with session() as opened:
        v1.get_variable("w", [3])
        opened.run(v1.global_variables_initializer())
        save_checkpoint(opened, "other/other")
    error = refusal("freeze", "model/model.ckpt.meta", "--ckpt", "other/other", "-o", "out.pb")
    assert "is float32 [3], but its variable is float32 [100]" in error


def test_a_checkpoint_without_a_graph_is_inspected_and_compared():
    for name, value in [("a", 1.0), ("b", 1.5)]:
        tf.train.Checkpoint(weight=tf.Variable([value, 7.0])).save(f"{name}/ckpt")
    assert "1, 7" in run("inspect", "a", "--show", "weights").stdout
    assert graftwork("check", "a")["valid"]
    (change,) = graftwork("diff", "a", "b")["changes"]
    assert (change["name"], change["max_abs_error"]) == ("weight/.ATTRIBUTES/VARIABLE_VALUE", 0.5)
    assert "no graph" in refusal("freeze", "a", "-o", "out.pb")


def test_models_are_compared_and_drawn():
    first, second = small_checkpoint("a/model", 1.0), small_checkpoint("b/model", 3.0)
    (change,) = graftwork("diff", first, second)["changes"]
    assert (change["part"], change["name"], change["max_abs_error"]) == ("tensor", "w", 2)
    graftwork("draw", first, "-o", "all.dot")
    assert "RestoreV2" in Path("all.dot").read_text()
    freeze(first)
    assert graftwork("draw", "frozen.pb", "-o", "frozen.dot")["boxes"] == 3
    assert "float32 [100]" in Path("frozen.dot").read_text()
    assert "TensorFlow model" in refusal("fold", "frozen.pb", "-o", "out.onnx")


def test_tensorboard_loads_the_event_file():
    freeze(small_checkpoint(), "--save-tensorboard", "board")
    shown = EventAccumulator("board").Reload().Graph().SerializeToString()
    assert v1.GraphDef.FromString(shown) == load_graph("frozen.pb")
    graftwork("inspect", "model", "--save-tensorboard", "board")
    assert len(list(Path("board").iterdir())) == 1
    assert "save/restore_all" in {
        node.name for node in EventAccumulator("board").Reload().Graph().node
    }


def test_changed_bytes_never_crash():
    weight = tf.Variable(normal(4, 4))
    serve = lambda x: tf.while_loop(lambda n, _: n < 2, lambda n, s: (n + 1, s @ weight), [0, x])[1]  # noqa: E731
    saved = save_module(serve, [tf.TensorSpec([None, 4])], weight=weight)
    chooser = random.Random(0)
    for folder, file in [(saved, "saved_model.pb"), (small_checkpoint(), "model.ckpt.meta")]:
        whole = Path(folder, file).read_bytes()
        for _ in range(150):
            changed = bytearray(whole)
            changed[chooser.randrange(len(whole))] = chooser.choice([0, 1, 48, 49, 97, 255])
            Path(folder, file).write_bytes(changed)
            result = run("freeze", folder, "-o", "out.pb")
            assert result.returncode in (0, 1), result.stderr


def test_memory_does_not_grow_with_the_weights():
    weight = tf.Variable(normal(4096, 8192))
    saved = save_module(
        lambda x: x @ tf.transpose(weight), [tf.TensorSpec([1, 8192])], weight=weight
    )
    for step in (["freeze", saved, "-o", "a.pbtxt"], ["convert", "a.pbtxt", "-o", "b.pb"]):
        result = measure([GRAFTWORK, *step])
        assert (result.status, result.errors) == (0, "")
        assert result.peak_mib < 100
    (constant,) = (node for node in load_graph("b.pb").node if node.op == "Const")
    np.testing.assert_array_equal(tf.make_ndarray(constant.attr["value"].tensor), weight.numpy().T)
