"""Running and comparing on TensorFlow, through the worker process."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support.programs import GRAFTWORK, graftwork, refusal
from tests.tensorflow.oracle import (
    freeze,
    load_graph,
    normal,
    operators,
    save_checkpoint,
    save_module,
    session,
    v1,
)

PACKAGE = Path(tf.__file__).parent


def checkpoint(prefix="model/model", shift=0.0):
    with session() as opened:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        weight = v1.get_variable("w", [4, 3], initializer=v1.zeros_initializer())
        with tf.device("/cpu:0"):
            hidden = tf.matmul(x, weight, name="hidden")
        tf.tanh(tf.add(hidden, shift, "shifted"), "y")
        opened.run(weight.assign(normal(4, 3)))
        return save_checkpoint(opened, prefix)


def test_a_checkpoint_runs_with_its_trained_weights(with_tensorflow):
    np.savez("inputs.npz", x=normal(5, 4))
    flags = ["--load-inputs", "inputs.npz", "--save-outputs", "outputs.npz"]
    options = ["--gpu-memory-fraction", "0.5", "--allow-growth", "--xla", "--threads", "1"]
    report = graftwork("run", checkpoint(), *flags, *options)
    assert report["tensorflow"] == tf.__version__
    expected = np.tanh(normal(5, 4) @ normal(4, 3))
    np.testing.assert_allclose(np.load("outputs.npz")["y:0"], expected, atol=1e-5)


def test_polygraphys_flags():
    flags = ["--tf", "--tf-outputs", "hidden", "--freeze-graph", "--save-pb", "saved.pb"]
    report = graftwork(
        "run", checkpoint(), *flags, "--input-shapes", "x:[7,4]", "--tensorflow-lib", PACKAGE
    )
    assert [(each["name"], each["shape"]) for each in report["outputs"]] == [("hidden:0", [7, 3])]
    assert operators(load_graph("saved.pb")) == {"Placeholder", "Const", "MatMul"}


def test_compare_finds_where_two_graphs_part(with_tensorflow):
    assert graftwork("freeze", checkpoint(), "-o", "frozen.pb", "--verify")["verified"]["runs"] == 3
    freeze(checkpoint("other/model", shift=0.5), output="other.pb")
    result = subprocess.run(
        [GRAFTWORK, "compare", "model", "other.pb", "--layerwise"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert "shifted:0" in result.stdout.split("The models diverge at:")[1]


def test_a_saved_model_gets_its_assets_tables_and_strings(with_tensorflow):
    Path("words.txt").write_text("a\n" + "b" * 40 + "\n")
    index = tf.lookup.TextFileIndex
    from_file = tf.lookup.TextFileInitializer(
        "words.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    table = tf.lookup.StaticHashTable(from_file, -1)
    serve = lambda words: {"index": table.lookup(words), "twice": words + words}  # noqa: E731
    saved = save_module(serve, [tf.TensorSpec([None], tf.string)], table=table)
    Path("words.txt").unlink()
    np.savez("inputs.npz", words=np.array(["b" * 40, "c", ""]))
    graftwork("run", saved, "--load-inputs", "inputs.npz", "--save-outputs", "outputs.npz")
    assert [list(each) for each in np.load("outputs.npz").values()] == [
        [1, -1, -1],
        ["b" * 80, "cc", ""],
    ]


def test_without_tensorflow_the_message_says_how_to_get_it():
    assert "pip install tensorflow" in refusal("run", checkpoint())
    assert "libtensorflow_cc.so.2" in refusal("run", "model", "--tensorflow-lib", "model")
    library = PACKAGE / "libtensorflow_framework.so.2"
    assert "lacks TF_SessionRun" in refusal("run", "model", "--tensorflow-lib", library)
    assert "up to 1" in refusal("run", "model", "--gpu-memory-fraction", "90", status=2)


def test_tensorflows_own_error_is_passed_on(with_tensorflow):
    error = refusal("run", checkpoint(), "--inputs", "x:[1,5]")
    assert "TensorFlow says" in error


def test_a_crash_of_the_worker_is_an_error_message(with_tensorflow):
    command = [GRAFTWORK, "run", checkpoint(), "--warm-up", "1000000000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        for _ in range(600):
            workers = [
                child for child in children.read_text().split() if is_running_a_session(child)
            ]
            if workers:
                os.kill(int(workers[0]), signal.SIGSEGV)
                break
            time.sleep(0.1)
        else:
            process.kill()
            pytest.fail("the worker never started")
        error = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert "TensorFlow crashed: its process was killed by signal 11" in error


def is_running_a_session(process_id):
    try:
        threads = [each.read_text() for each in Path(f"/proc/{process_id}/task").glob("*/comm")]
    except OSError:
        return False
    return len(threads) > 2 and threads[0].startswith("graftwork")
