"""Building networks. NumPy and PyTorch say what ONNX Runtime must compute from them."""

import operator
import random

import graftwork as gw
import numpy as np
import onnx
import pytest
import torch
from graftwork import layers

from tests.support.models import build, normal, run_model

TWO_LAYERS = "g (float[2, 4] x) => (float[2, 4] y) { a = Relu(x)  y = Mul(a, w) }"


def results(model, **inputs):
    model.save("model.onnx")
    return run_model("model.onnx", **inputs)[0]


def assert_computes(network, variables, expected, **inputs):
    for number, variable in enumerate(variables):
        network.mark_output(variable, f"y{number}")
    network.save("model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    computed = run_model("model.onnx", **inputs)
    for number, (variable, got, wanted) in enumerate(
        zip(variables, computed, expected, strict=True)
    ):
        np.testing.assert_allclose(got, wanted, 1e-5, 1e-6, err_msg=f"y{number}", strict=True)
        for declared, size in zip(variable.shape, got.shape, strict=True):
            assert declared == size or not isinstance(declared, int), f"y{number}"


@pytest.mark.parametrize("opset", [11, 22])
def test_a_network_gives_what_pytorch_gives(opset):
    torch.manual_seed(0)
    block = torch.nn.ModuleDict({"norm": torch.nn.LayerNorm(8), "up": torch.nn.Linear(8, 8)})
    network = gw.Network(opset=opset)
    network.bind({f"layers.0.{key}": value for key, value in block.state_dict().items()})
    x = network.input("x", np.float32, ["batch", 5, 8])
    with network.module("layers/0"):
        hidden = layers.gelu(layers.linear(layers.layer_norm(x, "norm"), "up", 8))
        y = 2 * x - layers.attention(hidden, hidden, hidden, causal=True) / 4
    network.mark_output(network.op("LeakyRelu", y, alpha=0.5), "y")
    network.add_profile({"batch": (1, 2, 4)})
    assert network.outputs[0].shape == ["batch", 5, 8]
    assert (y.producer.module, network.outputs[0].producer.module) == ("layers/0", "")
    assert "--maxShapes=x:4x5x8" in network.trtexec_flags

    given, functional = torch.randn(2, 5, 8), torch.nn.functional
    hidden = functional.gelu(block.up(block.norm(given)))
    attended = functional.scaled_dot_product_attention(hidden, hidden, hidden, is_causal=True)
    expected = functional.leaky_relu(2 * given - attended / 4, 0.5).detach()
    np.testing.assert_allclose(results(network.to_model(), x=given.numpy()), expected, atol=1e-5)


def test_a_mistake_names_its_line_and_leaves_the_scopes():
    network = gw.Network()
    x = network.input("x", "float32", [2, 3])
    with (
        pytest.raises(gw.InvalidArgumentError) as caught,
        network.module("a"),
        network.with_dtype(torch.float16),
    ):
        network.op("MatMul", x, x)
    assert caught.value.file == f"test_networks.py:{caught.tb.tb_lineno}"
    assert (network.default_dtype, layers.relu(x).producer.module) == ("float32", "")
    with pytest.raises(ZeroDivisionError):
        network.body([], lambda _: [layers.relu(x), 1 / 0])
    network.mark_output(layers.linear(x, "head", 4), "y")
    assert network.unfilled_parameters == ["head.bias", "head.weight"]
    network.fill_xavier()
    assert results(network, x=normal(2, 3)).shape == (2, 4)


def test_branches_plugins_and_rewriting():
    network = gw.Network(gw.Model.from_onnx(build(TWO_LAYERS, w=normal(4))))
    x, flag = network.inputs[0], network.input("flag", bool, [])
    branches = {
        "then_branch": network.body([], lambda _: [-x]),
        "else_branch": network.body([], lambda _: [x * 2]),
    }
    network.enable_plugin("Soft")
    chosen = network.op("If", flag, **branches)
    (soft,) = network.plugin_or(
        gw.Plugin("Soft", {"level": 3}), [chosen], lambda: [layers.relu(chosen)]
    )
    network.replace_all_uses(network.outputs[0], soft)
    assert network.remove_unused() == 2
    assert soft.producer.plugin.fields == {"level": 3}
    np.testing.assert_array_equal(
        results(network, x=normal(2, 4), flag=np.array(True)), np.maximum(-normal(2, 4), 0)
    )


@pytest.mark.parametrize("opset", [11, 22])
def test_operators_take_variables_numbers_and_arrays_on_either_side(opset):
    network = gw.Network(opset=opset)
    x = network.input("x", "float32", ["n", 3])
    given = np.array([[1, 2, 3], [2, 0.5, 4], [3, 2, 1]], np.float32)
    row = given[0]
    others = [2, 0.5, np.float32(2), np.float64(2), np.int64(2), row, row.astype(np.float64)]
    others += [np.array([1, 2, 3]), torch.tensor([1.0, 2, 3])]
    names = ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
    variables, expected = [], []
    for apply in (getattr(operator, name) for name in names):
        for other in others:
            array = np.asarray(other, np.float32)
            variables += [apply(x, other), apply(other, x)]
            expected += [apply(given, array), apply(array, given)]
    for formula in (
        lambda x: x @ given,
        lambda x: given @ x @ row,
        lambda x: (x @ x) ** (x / 4),
        lambda x: (x > 1) & ~(x >= x * x) | np.array([True, False, False]),
    ):
        variables.append(formula(x))
        expected.append(formula(given))
    variables.append(layers.equal(x, x * x))
    assert_computes(network, variables, [*expected, given == 1], x=given)


def test_an_operand_that_would_change_its_meaning_is_refused():
    network = gw.Network()
    x, small = network.input("x", "float32", [2]), network.input("small", "int8", [2])
    assert (small + np.array([1, -128])).dtype == "int8"
    for variable, array in [(small, [1, 200]), (small, [0.5, 1]), (x, [True, False])]:
        with pytest.raises(gw.InvalidArgumentError, match="mixes") as caught:
            np.array(array) * variable
        assert caught.value.file == f"test_networks.py:{caught.tb.tb_lineno}"
    for mistake in (
        lambda: 0 < x < 1,
        lambda: (x == x * 2) * x,
        lambda: network.op("Where", x == x * 2, x, x),
        lambda: list(x),
        lambda: layers.matmul(normal(2), normal(2)),
    ):
        with pytest.raises(TypeError):
            mistake()


def test_lists_and_dicts_find_a_variable_by_any_of_its_handles():
    network = gw.Network()
    x = network.input("x", "float32", [2])
    y = -x
    names = {x: "x", y: "y", y.producer: "layer"}
    network.mark_output(y, "renamed")
    assert [names[key] for key in (*network.inputs, *network.outputs, *x.users)] == list(
        names.values()
    )
    assert [None, "x", x, y].index(network.outputs[0]) == 3
    assert x != y
    assert len(network.layers) == 1


def test_arrays_are_taken_wherever_a_variable_is():
    network = gw.Network()
    x, flag = network.input("x", "float32", [1, 2, 4]), network.input("flag", bool, [])
    given, keys, mask = normal(1, 2, 4), normal(1, 3, 4), np.array([0, -1e9, 0])
    negated = -x
    doubled = negated * 2
    network.replace_all_uses(negated, given + 1)
    branches = {
        "then_branch": network.body([], lambda _: [given * 3]),
        "else_branch": network.body([], lambda _: [x]),
    }
    variables = [
        network.op("Reshape", network.op("Clip", x, None, 0.25), [4, -1]),
        network.op("If", flag, **branches),
        doubled,
        layers.matmul(np.ones(2), x),
        layers.attention(x, keys, keys, mask=mask),
    ]
    attended = torch.nn.functional.scaled_dot_product_attention(
        *(torch.tensor(array, dtype=torch.float32) for array in (given, keys, keys, mask[None]))
    )
    expected = [given.clip(None, 0.25).reshape(4, -1), given * 3, (given + 1) * 2, given.sum(1)]
    assert_computes(network, variables, [*expected, attended.numpy()], x=given, flag=np.array(True))


def random_key(generator, shape):
    def bound():
        return generator.choice([None, None, None, *range(-7, 8), 2**31 - 1, 2**63 - 1, -(2**63)])

    key, has_array = [], False
    for size in shape:
        kind = generator.choice(["slice", "slice", "integer", "array"]) if size else "slice"
        if kind == "slice":
            key.append(slice(bound(), bound(), generator.choice([None, 1, 2, 3, -1, -1, -2, -9])))
        elif kind == "array" and not has_array:
            has_array = True
            indices = np.array([generator.randrange(-size, size) for _ in range(6)])
            key.append(indices.reshape(generator.choice([(6,), (2, 3)])))
        else:
            key.append(generator.randrange(-size, size))
    first, end = sorted(generator.randint(0, len(key)) for _ in range(2))
    key = generator.choice([key, key[:end], [*key[:first], ..., *key[end:]]])
    for _ in range(generator.choice([0, 0, 1, 2])):
        key.insert(generator.randint(0, len(key)), None)
    return tuple(key)


@pytest.mark.parametrize("seed", range(24))
def test_indexing_gives_what_numpy_gives(seed):
    generator = random.Random(seed)
    shape = [generator.choice([0, 1, 2, 3, 4, 5, 5, 6]) for _ in range(1 + seed % 4)]
    given = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    network = gw.Network(opset=generator.choice([11, 13, 22]))
    x = network.input("x", "float32", [generator.choice([size, f"n{size}"]) for size in shape])
    inputs = {"x": given}

    def perhaps_an_input(part):
        if isinstance(part, slice):
            return slice(*map(perhaps_an_input, (part.start, part.stop, part.step)))
        if part is None or part is ... or generator.random() < 0.7:
            return part
        name = f"index{len(inputs)}"
        inputs[name] = np.asarray(part)
        return network.input(name, "int64", inputs[name].shape)

    keys = [random_key(generator, shape) for _ in range(40)]
    variables = [x[tuple(map(perhaps_an_input, key))] for key in keys]
    assert_computes(network, variables, [given[key] for key in keys], **inputs)


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ((0, 3), "index 3 is out of range for axis 1, of size 3"),
        ((0, np.array([1, -4], np.int8)), "index -4 is out of range"),
        ((0, 0, 0), "indexes 3 axes of a tensor of rank 2"),
        ((..., ...), "one ellipsis"),
        (slice(None, None, 0), "cannot be 0"),
        (slice(0.5), "one integer"),
        (np.array([True, False]), "must hold integers, not bool"),
        (([0], [1]), "GatherND"),
    ],
)
def test_a_bad_index_is_refused_at_its_line(key, cause):
    network = gw.Network()
    x = network.input("x", "float32", ["n", 3])
    with pytest.raises(gw.InvalidArgumentError, match=cause) as caught:
        x[key]
    assert caught.value.file == f"test_networks.py:{caught.tb.tb_lineno}"


def test_each_layer_has_a_docstring():
    for name in layers.__all__:
        last_line = getattr(layers, name).__doc__.splitlines()[-1]
        assert last_line.endswith(".") and not last_line.startswith(f"{name}("), name


@pytest.mark.parametrize("large", [1e5, np.float32(1e5), np.array([1, -100_000])])
def test_an_operand_that_its_variable_cannot_hold_is_refused(large):
    network = gw.Network()
    with pytest.raises(gw.InvalidArgumentError, match="float16 cannot hold"):
        network.input("x", "float16", [2]) * large
