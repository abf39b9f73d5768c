"""Prints docs/keras-gaps.md: what the installed Keras has and `graftwork convert` lacks.

.deps/tf/bin/python scripts/keras_gaps.py build/bin/graftwork > docs/keras-gaps.md
"""

from __future__ import annotations

import inspect
import json
import subprocess
import sys
from collections.abc import Iterable
from types import ModuleType

import keras
import tensorflow as tf
import tf_keras

# The reader of Keras files handles these, so no rule names them.
STRUCTURAL = {"GRUCell", "InputLayer", "LSTMCell", "Pipeline", "RNN", "SimpleRNNCell"}
ABSTRACT = {"AbstractRNNCell", "Layer", "Wrapper", "ops.SegmentReduction"}
ABSTRACT |= {"ops.ElementwiseBinaryOperation", "ops.ElementwiseUnaryOperation"}


def layers_in(module: ModuleType) -> set[str]:
    classes = (each for _, each in inspect.getmembers(module, inspect.isclass))
    return {each.__name__ for each in classes if issubclass(each, module.Layer)}


def descendants(base: type, package: str) -> set[str]:
    children = base.__subclasses__()
    own = {each.__name__ for each in children if each.__module__.startswith(package)}
    return own.union(*(descendants(each, package) for each in children))


def operations() -> set[str]:
    return {f"ops.{name}" for name in descendants(keras.Operation, "keras.src.ops.") - {"Function"}}


def tensorflow_calls(module: ModuleType) -> set[str]:
    """Those that Keras 2 records as a layer, by the names in its files."""
    from tensorflow.python.util import dispatch, tf_export

    name_of = tf_export.get_canonical_name_for_symbol
    return {
        f"tf.{name_of(each, add_prefix_to_v1_names=True)}"
        for _, each in inspect.getmembers(module, inspect.isfunction)
        if hasattr(each, dispatch.FALLBACK_DISPATCH_ATTR) and name_of(each)
    }


def row(title: str, names: Iterable[str]) -> str:
    return f"| {title} | {', '.join(sorted(name.rsplit('.')[-1] for name in names))} |"


def main() -> None:
    printed = subprocess.check_output([sys.argv[1], "operators", "--json"])
    known = STRUCTURAL.union(ABSTRACT, *json.loads(printed)["keras"].values())
    layers = layers_in(keras.layers) | descendants(keras.Layer, "keras.src.applications")
    print("# What Keras has and `convert` lacks\n")
    print("`scripts/keras_gaps.py` prints this page from the Keras that the tests use.")
    print("Most of these hold Python code, are random, decode files or serve training, or need")
    print("what ONNX has no operator for, such as a hash or a matrix decomposition.")
    print("A model with one of them may still convert from `model.export`.\n")
    print("| Where | Not converted from a Keras file |\n|---|---|")
    print(row("Keras 3's layers", layers - known))
    print(row("`keras.ops`, by class", operations() - known))
    print(row("Keras 2's own layers", layers_in(tf_keras.layers) - layers - known))
    seen: set[str] = set()
    for name in ("math", "nn", "linalg", "image", "signal", "bitwise", ""):
        calls = tensorflow_calls(getattr(tf, name, tf)) - seen
        seen |= calls
        if calls - known:
            print(row(f"`tf.{name or '*'}` in Keras 2", calls - known))


if __name__ == "__main__":
    main()
