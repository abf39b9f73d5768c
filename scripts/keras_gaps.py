"""Prints docs/keras-gaps.md: what the installed Keras has and `graftwork convert` lacks.

.deps/tf/bin/python scripts/keras_gaps.py build/bin/graftwork > docs/keras-gaps.md
"""

from __future__ import annotations

import inspect
import json
import re
import subprocess
import sys
from itertools import groupby
from types import ModuleType

import keras
import tensorflow as tf
import tf_keras

# The reader of Keras files handles these, so no rule names them.
STRUCTURAL = {"GRUCell", "InputLayer", "LSTMCell", "Pipeline", "RNN", "SimpleRNNCell"}
ABSTRACT = {"AbstractRNNCell", "Layer", "Wrapper", "ops.SegmentReduction"}
ABSTRACT |= {"ops.ElementwiseBinaryOperation", "ops.ElementwiseUnaryOperation"}

# Why a call is not converted, and a pattern for the last part of its name.
REASONS = {
    "It holds Python code or another model": """Lambda (Flax|Jax|TFSM)Layer TorchModuleWrapper
        (Associative)?Scan Cond (Fori|While)Loop JVP (Vectorized)?Map Switch case cond fold[lr]
        scan (numpy|py)_function with_space_to_batch inverse_stft_window_fn""",
    "It draws random or quasi-random numbers": """ElasticTransform .*random_.* dropout
        .*sample_distorted.* fractional_.* sobol_sample""",
    "It serves training only": """.*_backprop_.* .*_grad .*_sampler compute_.* nce_loss
        sampled_softmax_loss scale_regularization_loss ctc_unique_labels""",
    "ONNX has no hash, image codec or number formatting": """Hash.* fingerprint as_string
        .*code_.* .*jpeg.* draw_bounding_boxes""",
    "It takes or gives sparse or ragged tensors": """DenseFeatures .*_sparse ctc_.*_decoder
        edit_distance ragged_.*""",
    "ONNX has no such decomposition or solver": """Eigh? eig.* Lstsq MatrixRank matrix_rank
        [Pp]inv [Qq]r SVD svd sqrtm isotonic_regression""",
    "Its result depends on Keras's backend, which the file does not name": "LuFactor",
    "It checks, prints or times, and computes no tensor": """[Aa]ssert.* check_pinned no_op print
        timestamp broadcast_static_shape""",
    "Keras cannot save and load it again": """ViewAsComplex einsum meshgrid parallel_stack
        linear_to_mel_weight_matrix""",
    "TensorFlow cannot run it on a CPU": "i?r?fftnd generate_bounding_box_proposals",
}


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


def reason_for(name: str) -> str:
    for reason, patterns in REASONS.items():
        if re.fullmatch("|".join(patterns.split()), name.rsplit(".")[-1]):
            return reason
    return "It is not written yet"


def main() -> None:
    printed = subprocess.check_output([sys.argv[1], "operators", "--json"])
    known = STRUCTURAL.union(ABSTRACT, *json.loads(printed)["keras"].values())
    layers = layers_in(keras.layers) | descendants(keras.Layer, "keras.src.applications")
    everything = layers | operations() | layers_in(tf_keras.layers)
    for name in ("math", "nn", "linalg", "image", "signal", "bitwise", ""):
        everything |= tensorflow_calls(getattr(tf, name, tf))
    print("# What Keras has and `convert` lacks\n")
    print(
        "`scripts/keras_gaps.py` prints this page. It walks the layers, `keras.ops` and Keras 2's"
    )
    print("`tf.*` calls in the releases that the tests use. Operations are named by their class.")
    print("A model with one of these may still convert from `model.export`.\n")
    print("| Why | Not converted from a Keras file |\n|---|---|")
    for reason, names in groupby(sorted(sorted(everything - known), key=reason_for), reason_for):
        print(f"| {reason} | {', '.join(names)} |")


if __name__ == "__main__":
    main()
