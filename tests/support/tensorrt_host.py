"""TensorRT-RTX's parser and builder, for a child process. They need no GPU, but engines do.

So the network that it parses is evaluated here, layer by layer, with NumPy.
"""

import numpy as np
import tensorrt_rtx as trt

LOGGER = trt.Logger(trt.Logger.INTERNAL_ERROR)
BINARY = {"SUM": np.add, "PROD": np.multiply, "DIV": np.divide}
ACTIVATIONS = {
    "TANH": lambda x, _: np.tanh(x),
    "SIGMOID": lambda x, _: 1 / (1 + np.exp(-x)),
    "RELU": lambda x, _: np.maximum(x, 0),
    "LEAKY_RELU": lambda x, alpha: np.where(x < 0, alpha * x, x),
}


def _softmax(layer, x):
    shares = np.exp(x)
    return shares / shares.sum(layer.axes.bit_length() - 1, keepdims=True)


def _shuffle(layer, x, *_):
    assert list(layer.first_transpose)[: x.ndim] == list(range(x.ndim))
    return x.reshape(tuple(layer.get_output(0).shape))


LAYERS = {
    "CONSTANT": (trt.IConstantLayer, lambda layer: layer.weights.reshape(tuple(layer.shape))),
    "ACTIVATION": (trt.IActivationLayer, lambda it, x: ACTIVATIONS[it.type.name](x, it.alpha)),
    "ELEMENTWISE": (trt.IElementWiseLayer, lambda layer, *pair: BINARY[layer.op.name](*pair)),
    "MATRIX_MULTIPLY": (trt.IMatrixMultiplyLayer, lambda _, left, right: left @ right),
    "SOFTMAX": (trt.ISoftMaxLayer, _softmax),
    "SHUFFLE": (trt.IShuffleLayer, _shuffle),
    "CAST": (trt.ICastLayer, lambda layer, x: x.astype(trt.nptype(layer.to_type))),
    "SHAPE": (trt.IShapeLayer, lambda _, x: np.array(x.shape)),
}


def _parse(model):
    builder = trt.Builder(LOGGER)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, LOGGER)
    (parser.parse if isinstance(model, bytes) else parser.parse_from_file)(model)
    errors = [str(parser.get_error(index)) for index in range(parser.num_errors)]
    return builder, network, parser, errors


def evaluate(model, feed):
    """The outputs, in order, of what the parser makes of the model's bytes."""
    _builder, network, _parser, errors = _parse(model)
    assert not errors, errors
    arrays = dict(feed)
    for layer in network:
        layer.__class__, compute = LAYERS[layer.type.name]
        operands = [arrays[layer.get_input(slot).name] for slot in range(layer.num_inputs)]
        arrays[layer.get_output(0).name] = np.array(compute(layer, *operands))
    return [arrays[network.get_output(index).name] for index in range(network.num_outputs)]


def output_shapes(model):
    """As the parser has them, with -1 for a free size."""
    _builder, network, _parser, _errors = _parse(model)
    return [tuple(network.get_output(index).shape) for index in range(network.num_outputs)]


def builds(model, feed=None):
    """`model` is bytes or a path. Free sizes and shape tensors are those of `feed`."""
    builder, network, _parser, errors = _parse(model)
    if errors:
        return False
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    ports = map(network.get_input, range(network.num_inputs))
    open_ports = [port for port in ports if port.is_shape_tensor or -1 in tuple(port.shape)]
    for port in open_ports:
        given = np.asarray(feed[port.name])
        if port.is_shape_tensor:
            profile.set_shape_input(port.name, *[list(map(int, given.ravel()))] * 3)
        else:
            profile.set_shape(port.name, *[given.shape] * 3)
    if open_ports:
        config.add_optimization_profile(profile)
    return builder.build_serialized_network(network, config) is not None


class _Creator(trt.IPluginCreatorV3One):
    """Notes what it is asked for. It makes no plugin, as the parser would then abort."""

    def __init__(self, name, fields):
        trt.IPluginCreatorV3One.__init__(self)
        self.name, self.plugin_namespace, self.plugin_version = name, "", "1"
        kind, empty = trt.PluginFieldType.FLOAT32, np.float32([])
        self.field_names = trt.PluginFieldCollection(
            [trt.PluginField(n, empty, kind) for n in fields]
        )
        self.given = None

    def create_plugin(self, _name, fields, _phase):
        self.given = {field.name: float(field.data[0]) for field in fields if field.size}


def fields_for_plugin(model, name, fields):
    """What a registered plugin gets from the first node that is its own; None if there is none."""
    creator, registry = _Creator(name, fields), trt.get_plugin_registry()
    assert registry.register_creator(creator, "")
    _parse(model)
    registry.deregister_creator(creator)
    return creator.given
