"""Arithmetic, shapes, slicing and layers, held against TensorFlow."""

import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.conversion import assert_converts, refusal_of
from tests.tensorflow.oracle import normal
from tests.tensorflow.test_folding import random_index

raw = tf.raw_ops
EITHER_SHAPE = pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
OPSETS = pytest.mark.parametrize("opset", [13, 18, 23])


def each(names, **arguments):
    return [getattr(raw, name)(**arguments) for name in names.split()]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_functions_of_floats(dtype):
    def functions(x, y):
        yield each("Abs Ceil Cos Exp Expm1 Floor Neg Reciprocal Round Sigmoid Sign Sin", x=x)
        yield each("Sinh Cosh Square Tan Tanh Asinh IsFinite IsInf IsNan ZerosLike OnesLike", x=x)
        yield each("Log Log1p Sqrt Rsqrt", x=y), raw.Acosh(x=y + 1), raw.Atanh(x=tf.tanh(x) / 2)
        yield each("Elu Selu Relu Relu6 LeakyRelu Softplus Softsign", features=x * 3)
        yield each("Softmax LogSoftmax", logits=x), tf.nn.silu(x), tf.nn.relu6(tf.nn.relu(x))
        yield each("AddV2 Sub Mul RealDiv Maximum Minimum SquaredDifference FloorDiv", x=x, y=y)
        yield each("Equal NotEqual Less LessEqual Greater GreaterEqual Xlogy Xlog1py", x=x, y=y)
        yield each("FloorMod Xdivy", x=x, y=-y), each("DivNoNan MulNoNan", x=y, y=x), y**x
        yield tf.add_n([x, x, x]), raw.ClipByValue(t=x, clip_value_min=-y[0], clip_value_max=y[0])
        yield [] if dtype == "float16" else raw.Rint(x=x)
        if dtype != "float64":
            yield each("Erf Erfc Atan", x=x), each("Asin Acos", x=tf.tanh(x) / 2)
            yield tf.atan2(x, x[::-1]), tf.atan2(x, -y)

    x = np.array([[-2.5, -1, -0.3, 0], [1e-3, 0.5, 1.25, 2.5]], dtype)
    assert_converts(functions, x, np.array([0.75, 1, 2, 3], dtype))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_functions_of_integers(dtype):
    def functions(x, y):
        yield each("AddV2 Sub Mul FloorDiv FloorMod TruncateDiv Maximum Minimum Less", x=x, y=y)
        yield each("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", x=x, y=y), ~x
        yield tf.where(x > y, x, y), tf.nn.relu(x), tf.cast(x, tf.float32), tf.cast(x, tf.bool)
        yield tf.reduce_sum(x, 0), tf.reduce_max(x), tf.reduce_min(x, 0), tf.argmax(x)
        yield (
            tf.nn.relu6(tf.nn.relu(x)),
            tf.clip_by_value(x, y, y * y),
            tf.reduce_max(x[:, None] - y, 1),
        )
        if dtype in ("int32", "int64"):
            yield tf.sign(x), tf.reduce_max(x[:0]), tf.reduce_min(x[:0])
            yield raw.TruncateMod(x=x, y=y), x ** tf.abs(y), x**3, tf.reduce_mean(x[:3]), -x

    smallest, largest = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([-7, -100, 9, 0, largest, largest - 5, smallest + 1, 3_000_000_000], np.int64)
    assert_converts(functions, x.astype(dtype), np.array([2, -3, 4, 5, 7, 70, 10, 1]).astype(dtype))


def test_the_tail_of_a_sigmoid_survives_a_logarithm():
    assert_converts(lambda x: tf.math.log(tf.sigmoid(x)), np.float32([-15, -17, -20, 3]))


def test_symmetric_fake_quantization():
    def quantized(x):
        for signed, narrow, given in itertools.product([False, True], repeat=3):
            shared = {
                "input": x,
                "signed_input": signed,
                "narrow_range": narrow,
                "range_given": given,
            }
            yield raw.QuantizeAndDequantizeV2(
                **shared, input_min=-1.5, input_max=0.7, round_mode="HALF_UP"
            )
            yield raw.QuantizeAndDequantizeV3(**shared, input_min=0.0, input_max=2.0, num_bits=4)
            ends = {"input_min": [-1.0, -3, 0], "input_max": [2.0, 1, 1]}
            yield raw.QuantizeAndDequantizeV3(**shared, **ends, num_bits=8, axis=1)
            yield raw.QuantizeAndDequantizeV4(**shared, input_min=-1.0, input_max=2.0)

    assert_converts(quantized, normal(2, 3, 5), dynamic=True)


@EITHER_SHAPE
@OPSETS
def test_reductions(dynamic, opset):
    def reductions(x):
        for axes, keeps in itertools.product([[0], [-1, 1], [], [0, 1, 2]], [False, True]):
            arguments = {"axis": tf.constant(axes, tf.int32), "keep_dims": keeps}
            yield each("Sum Mean Prod Max Min EuclideanNorm", input=x, **arguments)
            yield each("All Any", input=x > -1, **arguments)
        for exclusive, reverse in itertools.product([False, True], repeat=2):
            yield each("Cumsum Cumprod", x=x, axis=-2, exclusive=exclusive, reverse=reverse)
        yield tf.argmax(tf.round(x), -1), tf.argmin(tf.round(x), 1, tf.int32), tf.nn.l2_loss(x)

    assert_converts(reductions, normal(2, 3, 4), dynamic=dynamic, opset=opset)


@EITHER_SHAPE
@OPSETS
def test_shapes(dynamic, opset):
    def shapes(x, count):
        yield tf.shape(x), raw.Size(input=x), raw.Rank(input=x), tf.shape_n([x, x[0]], tf.int64)
        yield tf.reshape(x, [-1, count]), tf.reshape(x[:0], [3, 0]), tf.expand_dims(x, -2)
        yield tf.squeeze(x[:, :1], 1), tf.transpose(x, [2, 0, 1]), tf.tile(x, [1, count, 2])
        yield tf.concat([x, -x], -1), tf.stack([x, -x], -2), tf.unstack(x, 3, 1)
        yield tf.split(x, 2, -1), tf.split(x, [1, -1], 1), tf.split(x, [count, -1], 2)
        yield tf.fill([count, 3], x[0, 0, 0]), tf.broadcast_to(x[0, 0], [count, 4])
        yield tf.range(count, -3, -2), tf.range(0.5, tf.cast(count, tf.float32), 0.1)
        yield raw.LinSpace(start=x[0, 0, 0], stop=2.0, num=count + 3)
        yield raw.Select(condition=x[:, 0, 0] > 0, x=x, y=-x), tf.where(x > 0, x > 1, x < -1)
        yield tf.where(x >= 0), tf.where(x <= 0)
        yield tf.broadcast_dynamic_shape(tf.shape(x[:, :1]), [count, 1])

    assert_converts(shapes, normal(2, 3, 4), np.int32(2), dynamic=dynamic, opset=opset)


@EITHER_SHAPE
def test_strided_slices_with_every_mask(dynamic):
    def slices(x, place):
        chooser = random.Random(1)
        for _ in range(200):
            index = [random_index(chooser) for _ in range(chooser.randint(1, 3))]
            if chooser.random() < 0.4:
                index.insert(chooser.randint(0, len(index)), Ellipsis)
            yield x[tuple(index)]
        yield x[place], x[:, place:], x[..., ::place], x[::-place, place - 9 :: place]

    assert_converts(slices, normal(3, 4, 5), np.int32(-2), dynamic=dynamic)


@EITHER_SHAPE
def test_padding_and_rearranging(dynamic):
    def rearrangements(x, lengths):
        amounts = [[0, 1], [2, 3], [1, 0], [0, 0]]
        yield [tf.pad(x, amounts, mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")]
        yield tf.pad(x, [lengths, [0, 0], lengths, [1, 1]], constant_values=7)
        yield tf.slice(x, [1, lengths[1], 0, 1], [-1, 1, lengths[1], 2]), tf.reverse(x, [-1, 1])
        yield tf.reverse_sequence(x, lengths, 2, 0), tf.roll(x, [lengths[1], -7], [1, -1])
        yield tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(x, 2)
        batches = tf.space_to_batch(x, [3, 2], [[1, 1], [0, 2]])
        yield batches, tf.batch_to_space(batches, [3, 2], [[2, 0], [1, 1]])

    assert_converts(rearrangements, normal(2, 4, 6, 8), np.int32([0, 3]), dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [(), (0, 1, 2)], ids=["fixed", "dynamic"])
def test_convolutions_and_pools(dynamic):
    def windows(x):
        for size, stride, padding in itertools.product([1, 2, 3], [1, 2, 4], ["SAME", "VALID"]):
            kernel = normal(size, 2, 4, 6)
            result = tf.nn.conv2d(x, kernel, stride, padding)
            yield result, tf.nn.conv2d_transpose(result, kernel, tf.shape(x), stride, padding)
            yield tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], padding)
            yield (
                tf.nn.max_pool2d(x, size, stride, padding),
                tf.nn.avg_pool2d(x, size, stride, padding),
            )
        yield tf.nn.conv2d(x, normal(3, 2, 4, 2), 1, "SAME", dilations=[2, 3])
        yield tf.nn.conv2d(x, normal(3, 3, 2, 6), 2, [[0, 0], [1, 2], [0, 3], [0, 0]])
        yield tf.nn.atrous_conv2d(x, normal(3, 3, 4, 2), 2, "SAME"), tf.nn.lrn(x, 1, 2, 0.3, 0.7)
        yield tf.nn.conv1d(x[:, 0], normal(3, 4, 2), 2, "SAME")
        yield [
            tf.nn.max_pool_with_argmax(x, 3, 2, "SAME", include_batch_in_index=b)
            for b in (False, True)
        ]
        volume = tf.stack([x, -x, x], 1)
        deep = tf.nn.conv3d(volume, normal(2, 3, 2, 4, 2), [1, 2, 1, 2, 1], "SAME")
        yield deep, tf.nn.max_pool3d(volume, 2, 2, "SAME"), tf.nn.avg_pool3d(volume, 2, 1, "SAME")
        yield tf.nn.conv3d_transpose(
            deep, normal(2, 3, 2, 4, 2), tf.shape(volume), [2, 1, 2], "SAME"
        )

    assert_converts(windows, normal(2, 7, 8, 4), dynamic=dynamic)


@pytest.mark.parametrize("padding", ["SAME", "VALID", [[0, 0], [0, 0], [2, 1], [0, 0]]], ids=str)
def test_a_transposed_convolution_takes_the_sizes_that_tensorflow_does(padding):
    x, taken = normal(1, 1, 3, 2), 0
    for width in [*range(3, 13), 100_000]:

        def widen(x, width=width):
            return tf.nn.conv2d_transpose(x, normal(1, 2, 2, 2), [1, 1, width, 2], 3, padding)

        # Given a wrong size, TensorFlow's oneDNN kernel crashes, so its forward convolution judges.
        if tf.nn.conv2d(normal(1, 1, width, 2), normal(1, 2, 2, 2), 3, padding).shape != x.shape:
            assert f"cannot make a size of {width}" in refusal_of(widen, x)
        else:
            assert_converts(widen, x)
            taken += 1
    assert taken == 3


def test_channels_first_gives_what_channels_last_does():
    def layers(x, layout):
        axes = [1, 2] if layout == "NHWC" else [2, 3]
        x = tf.nn.conv2d(x, normal(3, 3, 4, 4), 2, "SAME", layout)
        x = tf.nn.bias_add(x, normal(4), layout)
        x = tf.nn.avg_pool2d(tf.nn.max_pool2d(x, 2, 1, "SAME", layout), 2, 2, "SAME", layout)
        shape = [2, 4, 4, 4]
        x = tf.nn.conv2d_transpose(x, normal(3, 3, 4, 4), shape, 2, "SAME", layout)
        return tf.reduce_sum(x * x, axes)

    # TensorFlow has no kernels for it on a CPU, but XLA does.
    compiled = tf.function(lambda x: layers(x, "NCHW"), jit_compile=True)
    x = normal(2, 4, 7, 8)
    np.testing.assert_allclose(compiled(x), layers(x.transpose(0, 2, 3, 1), "NHWC"), 1e-4)
    model = assert_converts(lambda each: compiled(each), x)
    assert "Transpose" not in {node.op_type for node in model.graph.node}


@pytest.mark.parametrize("is_training", [False, True])
def test_batch_norm(is_training):
    def normalize(x):
        scale, shift, mean, variance = normal(4, 3)
        given = {"scale": scale, "offset": shift, "mean": mean, "variance": np.abs(variance)}
        for factor in (1.0, 0.25):
            yield raw.FusedBatchNormV3(
                x=x, **given, is_training=is_training, exponential_avg_factor=factor
            )[:3]

    assert_converts(normalize, normal(2, 4, 5, 3), dynamic=(0, 1))


@EITHER_SHAPE
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_matrix_products(dynamic, dtype):
    def products(x, y):
        yield tf.matmul(x[0], y, transpose_b=True), tf.matmul(y, y, transpose_a=True)
        yield tf.matmul(x, y, adjoint_b=True), tf.matmul(x, x, adjoint_a=True)
        yield (
            tf.einsum("bij,kj->bki", x, y),
            tf.einsum("...A,BA->...B", x, y),
            tf.tensordot(x, y, [2, 1]),
        )
        yield tf.einsum("...ij,...kj->...ik", x, y)
        yield tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(-y), y)

    assert_converts(
        products, normal(2, 3, 4).astype(dtype), normal(5, 4).astype(dtype), dynamic=dynamic
    )


def test_one_error_lists_every_node_that_cannot_be_converted():
    def function(x, wide):
        strange = raw.Dawsn(x=x, name="first") + raw.Dawsn(x=x + 1, name="second")
        pooled = raw.MaxPool(
            input=strange, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID"
        )
        return pooled[0, 0], tf.math.erf(wide), tf.signal.fft3d(tf.cast(x, tf.complex64))

    error = refusal_of(function, normal(1, 2, 2, 4), np.ones(3))
    assert "Dawsn is not supported ('first', 'second')" in error
    assert "across the batch or the channels" in error
    assert "needs Erf on float64, which ONNX Runtime lacks" in error
    assert "FFT3D is not supported" in error
    assert "far beyond" in refusal_of(
        lambda x: tf.nn.max_pool3d(x, 1, 3, "SAME"), normal(1, 6, 6, 6, 1)
    )
    assert "later opset; --opset" in refusal_of(lambda x: x & 3, np.int32(1), opset=17)
