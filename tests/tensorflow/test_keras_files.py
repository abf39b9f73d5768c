"""How models are wired and stored, public files, refusals and bad files."""

import json
import shutil
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tf_keras

from tests.support import programs
from tests.support.programs import graftwork, refusal, run
from tests.tensorflow import corpus
from tests.tensorflow.keras_oracle import (
    SUFFIXES,
    assert_converts,
    both_versions,
    convert_and_run,
    run_keras,
    save,
    side_by_side,
)
from tests.tensorflow.oracle import assert_close, normal, randomize

both_formats = pytest.mark.parametrize("suffix", SUFFIXES)
KERNEL = "model_weights/fc/fc/kernel:0"


def refused(path):
    message = refusal("convert", path, "-o", "out.onnx")
    assert not Path("out.onnx").exists()
    return message


def small_model(k=tf_keras, features=4, units=3):
    return randomize(k.Sequential([k.Input((features,)), k.layers.Dense(units, name="fc")]))


def edit_config(path, edit):
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        edit(config["config"])
        file.attrs["model_config"] = json.dumps(config)


def dimensions(value):
    return [each.dim_param or each.dim_value for each in value.type.tensor_type.shape.dim]


@both_versions
def test_names_order_and_free_dimensions(k):
    words, image = k.Input((None, 3), name="words"), k.Input((4,), batch_size=2, name="image")
    outputs = [k.layers.Dense(2, name="z")(words), k.layers.Dense(1, name="a")(image)]
    outputs += k.layers.GRU(2, return_state=True, name="gru")(words)
    graph = assert_converts(k.Model([words, image], outputs), normal(2, 5, 3), normal(2, 4)).graph
    assert [(each.name, dimensions(each)) for each in graph.input] == [
        ("words", ["batch", "words_1", 3]),
        ("image", [2, 4]),
    ]
    assert [each.name for each in graph.output] == ["z", "a", "gru", "gru_1"]
    assert dimensions(graph.output[0]) == ["batch", "words_1", 2]


@both_versions
def test_dictionaries_are_in_the_order_of_their_keys(k):
    inputs = {"b": k.Input((3,), name="b"), "a": k.Input((2,), dtype="float64", name="a")}
    outputs = {"y": k.layers.Dense(2)(inputs["b"]), "x": k.layers.Dense(1)(inputs["a"])}
    assert_converts(k.Model(inputs, outputs), normal(2, 2).astype(np.float64), normal(2, 3))


@both_versions
def test_nested_shared_and_frozen(k):
    ly = k.layers

    def block():
        return [ly.Dense(4), ly.BatchNormalization(), ly.Dense(4, trainable=False), ly.Dense(4)]

    frozen, thawed = (k.Sequential([k.Input((4,)), *block()]) for _ in range(2))
    frozen.trainable = thawed.trainable = False
    thawed.layers[-1].trainable = True
    a, b = k.Input((4,)), k.Input((4,))
    inner = k.Model([a, b], [frozen(a), k.Sequential(block())(ly.Add()([a, b]))])
    shared = ly.Dense(4, "tanh", name="shared")
    x = k.Input((4,))
    first, second = inner([shared(x), x])
    outputs = [*inner([shared(second), shared(first)]), thawed(first), thawed(second)]
    converted = assert_converts(k.Model(x, outputs), normal(3, 4))
    assert sum(each.name.startswith("shared.kernel") for each in converted.graph.initializer) == 1


@both_versions
def test_a_layer_in_two_nested_models(k):
    shared, x = k.layers.Dense(4), k.Input((4,))
    models = [k.Sequential([k.Input((4,)), shared, k.layers.Dense(4)]) for _ in range(2)]
    assert_converts(k.Model(x, models[1](models[0](x))), normal(3, 4))


@both_versions
def test_a_sequential_model_that_was_built_by_a_call(k):
    model = k.Sequential([k.layers.Dense(3), k.layers.Dense(2)])
    model(normal(2, 4))
    assert_converts(model, normal(2, 4))


@pytest.mark.parametrize("path", corpus.files("dl4j-keras/**/*.h5"))
def test_public_files(path):
    path = corpus.require(path)
    if "inputs_and_outputs" in path.name:
        assert "holds no Keras model" in refused(path)
        return
    if "keras_1" in path.name:
        assert "is from Keras 1.2.2" in refused(path)
        return
    model = tf_keras.models.load_model(path, compile=False)
    x = normal(*(size or 14 for size in model.input.shape))
    if isinstance(model.layers[0], tf_keras.layers.Embedding):
        x = np.floor(np.abs(x) * 7) % model.layers[0].input_dim
    if isinstance(model.layers[0], tf_keras.layers.Masking):
        x[:, ::2] = model.layers[0].mask_value
    inputs = [x.astype(model.input.dtype.as_numpy_dtype)]
    assert_close(convert_and_run(path, inputs), run_keras(model, inputs), 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"chunks": (100, 77), "compression": "gzip", "shuffle": True},
        {"dtype": ">f4"},
        {"dtype": "f8"},
    ],
    ids=["gzip", "big-endian", "float64"],
)
def test_weights_that_need_decoding(options):
    model = small_model(features=1100, units=1001)  # Over one read of 4 MiB, which ends mid-row.
    with h5py.File(save(model, "model.h5"), "r+") as file:
        file.create_dataset(KERNEL, data=file.pop(KERNEL)[()], **options)
    inputs = [normal(2, 1100)]
    assert_close(convert_and_run("model.h5", inputs), run_keras(model, inputs), 1e-4)


def test_a_deflated_archive_in_another_order_and_by_another_name():
    model = small_model(keras)
    with (
        zipfile.ZipFile(save(model, "model.keras")) as stored,
        zipfile.ZipFile("model.bin", "w", zipfile.ZIP_DEFLATED) as deflated,
    ):
        for name in reversed(stored.namelist()):
            deflated.writestr(name, stored.read(name))
    assert_close(convert_and_run("model.bin", [normal(2, 4)]), run_keras(model, [normal(2, 4)]))


@both_versions
@both_formats
def test_every_refused_layer_is_in_one_error(k, suffix):
    ly = k.layers

    class Twice(ly.Layer):
        def call(self, x):
            return 2 * x

    def wiggle(x):
        return x

    x = k.Input((4, 4), batch_size=4)
    chain = [
        ly.Lambda(lambda x: x + 1, name="code"),
        k.Sequential([ly.Dense(4), Twice(name="own")], name="inner"),
        ly.Dense(4, wiggle, name="wiggly"),
        ly.LSTM(4, stateful=True, return_sequences=True, name="memory"),
        ly.Dense(4, dtype="float64", name="wide"),
    ]
    outputs = [k.Sequential(chain, name="chain")(x)]
    outputs += [ly.Softmax(name="masked")(ly.Masking()(x))]
    outputs += [ly.Dropout(0.5, name="sampling")(x, training=True)]
    message = refused(save(k.Model(x, outputs), "model" + suffix))
    for part in [
        "cannot convert 7 layers",
        "'chain/code' (Lambda): it is Python code",
        "'chain/inner/own' (Twice): it is",
        "'chain/wiggly' (Dense): the activation 'wiggle' is custom",
        "'chain/memory' (LSTM): stateful=True is not supported",
        "'chain/wide' (Dense): its dtype policy is 'float64'",
        "'masked' (Softmax): a mask reaches it",
        "'sampling' (Dropout): it is called with training=True",
    ]:
        assert part in message


def test_lora_and_quantization_are_refused():
    model = side_by_side(keras, (4,), [keras.layers.Dense(4, name=name) for name in "ab"])
    model.get_layer("a").enable_lora(2)
    model.get_layer("b").quantize("int8")
    message = refused(save(model, "model.keras"))
    assert "'a' (Dense): lora_" in message
    assert "'b' (Dense): " in message


def test_a_subclassed_model_is_refused():
    class Mine(keras.Model):
        def call(self, x):
            return x

    model = Mine()
    model(normal(1, 2))
    assert "class 'Mine', whose wiring is Python code" in refused(save(model, "model.keras"))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"from_the_future": False}, "from_the_future=False is not supported"),
        ({"units": 2**40}, "units=1099511627776 is not supported"),
        ({"units": float("inf")}, "units=inf is not supported"),
        ({"units": 5}, "its weight 0 is [4, 3] in the file, but should be [4, 5]"),
        ({"use_bias": False}, "the file has 2 weights for it, but it takes 1"),
    ],
)
def test_bad_settings(settings, expected):
    path = save(small_model(), "model.h5")
    edit_config(path, lambda config: config["layers"][1]["config"].update(settings))
    assert expected in refused(path)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (["fc", 0, 0, {}], "depends on its own result"),
        (["nowhere", 0, 0, {}], "is not in the model"),
        (["x", 1, 0, {}], "has fewer calls"),
        (["x", 0, 1, {}], "a tensor that it does not give"),
    ],
)
def test_bad_wiring(source, expected):
    x = tf_keras.Input((4,), name="x")
    path = save(tf_keras.Model(x, tf_keras.layers.Dense(2, name="fc")(x)), "model.h5")
    edit_config(path, lambda config: config["layers"][1].update(inbound_nodes=[[source]]))
    assert expected in refused(path)


@pytest.mark.parametrize("way", ["link", "storage", "virtual", "unwritten", "filter"])
def test_weights_that_are_not_in_the_file(way):
    shutil.copy(save(small_model(), "model.h5"), "other.h5")
    with h5py.File("model.h5", "r+") as file:
        kernel = file.pop(KERNEL)[()]
        if way == "link":
            file[KERNEL] = h5py.ExternalLink("other.h5", KERNEL)
        elif way == "storage":
            file.create_dataset(KERNEL, (4, 3), "f4", external=[("other.h5", 0, 48)])
        elif way == "virtual":
            layout = h5py.VirtualLayout((4, 3), "f4")
            layout[:] = h5py.VirtualSource("other.h5", KERNEL, (4, 3))
            file.create_virtual_dataset(KERNEL, layout)
        elif way == "unwritten":
            file.create_dataset(KERNEL, (2**20, 2**20), "f4", chunks=(64, 64))
        else:
            file.create_dataset(KERNEL, data=0 * kernel, compression="lzf")
    expected = {"unwritten": "less data than its shape", "filter": "a filter that libhdf5 lacks"}
    assert expected.get(way, "is not followed") in refused("model.h5")


@both_versions
def test_a_file_of_weights_alone(k):
    small_model(k).save_weights("model.weights.h5")
    assert "holds only weights" in refused("model.weights.h5")


@both_formats
def test_a_cut_off_file(suffix):
    path = Path(save(small_model(), "model" + suffix))
    path.write_bytes(path.read_bytes()[:-100])
    assert "cut off" in refused(path)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("member", ["model.weights.h5", "config.json"])
def test_one_changed_bit_fails_the_checksum(member, method):
    model = small_model(keras)
    with (
        zipfile.ZipFile(save(model, "whole.keras")) as whole,
        zipfile.ZipFile("model.keras", "w", method, compresslevel=0) as copy,
    ):
        for name in whole.namelist():
            copy.writestr(name, whole.read(name))
    content = bytearray(Path("model.keras").read_bytes())
    victim = model.get_weights()[0].tobytes() if member.endswith("h5") else b"GlorotUniform"
    content[content.index(victim)] ^= 1
    Path("model.keras").write_bytes(content)
    assert f"{member} is damaged" in refused("model.keras")


def test_a_zip_that_is_no_keras_file():
    with zipfile.ZipFile("model.keras", "w") as archive:
        archive.writestr("data.pkl", "")
    assert "is a zip archive" in refused("model.keras")


@both_formats
def test_damage_is_an_error_or_goes_unnoticed(suffix):
    whole = Path(save(small_model(), "whole" + suffix)).read_bytes()
    random = np.random.default_rng(0)
    for _ in range(40):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(len(whole), size=4)] = random.integers(256, size=4)
        damaged.tofile("model" + suffix)
        result = run("convert", "model" + suffix, "-o", "out.onnx")
        assert result.returncode in (0, 1), result.stderr


@both_formats
def test_a_crash_of_libhdf5_is_an_error(suffix, monkeypatch):
    path = save(small_model(), "model" + suffix)
    monkeypatch.setattr(programs, "GRAFTWORK", shutil.copy(programs.GRAFTWORK, Path.cwd()))
    worker = Path("graftwork-hdf5-worker")
    worker.write_text("#!/bin/sh\nkill -SEGV $$\n")
    worker.chmod(0o755)
    assert "libhdf5 crashed" in refused(path)


@both_formats
def test_the_output_cannot_replace_the_input(suffix):
    path = Path(save(small_model(), "model" + suffix))
    before = path.read_bytes()
    assert "another kind of file" in refusal("convert", path, "-o", path, status=2)
    path.symlink_to(path.rename("target.onnx"))
    assert "destroy its input" in refusal("convert", path, "-o", "target.onnx", status=2)
    assert path.read_bytes() == before


@pytest.mark.parametrize(("k", "suffix"), [(tf_keras, ".h5"), (keras, ".keras")])
def test_verify(k, suffix, with_tensorflow):
    inputs = {"b": k.Input((3,), name="b"), "a": k.Input((None, 2), name="a")}
    outputs = [k.layers.Dense(2)(inputs["b"]), k.layers.GRU(1)(inputs["a"])]
    path = save(randomize(k.Model(inputs, outputs)), "model" + suffix)
    graftwork("convert", path, "-o", "out.onnx", "--verify")
