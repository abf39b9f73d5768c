"""Every command that rewrites a model, on random valid graphs, against ONNX Runtime."""

import contextlib
import functools
from collections import Counter

import onnx
import pytest

from tests.random_graphs import edits, mutations
from tests.random_graphs.campaign import Results, check_seed
from tests.random_graphs.checks import CHECKS
from tests.random_graphs.generate import generate
from tests.random_graphs.values import in_trial
from tests.support.models import build, normal, run_model, save
from tests.support.programs import graftwork

pytestmark = pytest.mark.slow

SEEDS = range(100)
SEEDS_PER_TEST = 25


@pytest.fixture(scope="module")
def shared_hosts():
    with contextlib.closing(mutations.DamagingHosts()) as hosts:
        yield hosts


@pytest.fixture
def hosts(shared_hosts):
    shared_hosts.victim = None
    return shared_hosts


@pytest.mark.parametrize("first", SEEDS[::SEEDS_PER_TEST])
def test_each_command_keeps_what_a_graph_computes(hosts, first, tmp_path):
    results = Results()
    for seed in range(first, first + SEEDS_PER_TEST):
        results.add(check_seed(hosts, seed, tmp_path / str(seed)))
    assert not results.failures, results.describe_failures()
    assert results.tally["graphs"] == SEEDS_PER_TEST
    unchanged = {name for name in CHECKS if not results.tally[f"changed by {name}"]}
    assert unchanged <= {"free-batch"}, results.tally


def test_a_freed_batch_computes_each_sample(hosts, tmp_path):
    """Most random graphs mix their samples, so this takes more of them."""
    results = Results()
    for seed in range(150):
        results.add(check_seed(hosts, seed, tmp_path / str(seed), ["free-batch"]))
    assert not results.failures, results.describe_failures()
    assert results.tally["changed by free-batch"] >= 2, results.tally


def test_the_graphs_are_valid_and_varied(hosts):
    seen = Counter()
    for seed in SEEDS:
        case = generate(seed, hosts.newest_opset)
        assert case.model == generate(seed, hosts.newest_opset).model
        onnx.checker.check_model(case.model, full_check=True)
        probed = edits.with_outputs(case.model, case.values)
        for trial, outcome in enumerate(hosts.run(probed, case.feeds, optimized=False)):
            assert not isinstance(outcome, str), f"seed {seed}: {outcome}"
            shapes = {value.name: in_trial(value.shape, trial) for value in case.values}
            assert {name: array.shape for name, array in outcome.items()} == shapes, seed
        seen.update({node.op_type for node in edits.nodes_of(case.model)})
        weights = Counter(name for node in edits.nodes_of(case.model) for name in node.input)
        seen.update(
            {
                "function": bool(case.model.functions),
                "empty input": any(x.size == 0 for feed in case.feeds for x in feed.values()),
                "shared weight": any(weights[name] > 1 for name in case.draft.summed_axes),
                "old opset": case.draft.opset < 11,
                "newest opset": case.draft.opset == hosts.newest_opset,
            }
        )
    wanted = ["If", "Loop", "Scan", "function", "empty input", "shared weight"]
    assert min(seen[name] for name in [*wanted, "old opset", "newest opset"]) >= 3, seen


def off_by(share):
    return functools.partial(mutations.scale_outputs, factor=1 + share)


@pytest.mark.parametrize(
    ("check", "command", "damage"),
    [
        ("convert", "convert", mutations.reverse_matrices),
        ("fold", "fold", off_by(0.001)),
        ("fold", "fold", mutations.subtract_in_subgraphs),
        ("fold", "fold", mutations.fix_free_sizes),
        ("fold-flags", "fold", mutations.drop_an_output),
        ("sanitize", "sanitize", off_by(0.001)),
        ("opset", "convert", off_by(0.001)),
        ("optimize", "optimize", off_by(0.001)),
        ("cast-fp16", "cast", off_by(0.02)),
        ("cast-bf16", "cast", off_by(0.125)),
        ("cast-fp32", "cast", off_by(0.02)),
        ("extract", "extract", off_by(0.001)),
        ("insert", "insert", off_by(0.001)),
        ("prune", "prune", mutations.reverse_matrices),
        ("quantize", "quantize", off_by(1.0)),
        ("strip", "reconstruct", off_by(float("inf"))),
        ("plugin", "plugin replace", off_by(0.001)),
    ],
)
def test_a_check_catches_most_damaged_results(hosts, check, command, damage, tmp_path):
    """Not all: the damage may lie in a branch that is never taken, or be within float16's error."""
    hosts.victim, hosts.damage = command, damage
    caught = []
    for seed in SEEDS:
        hosts.has_damaged = False
        failures = check_seed(hosts, seed, tmp_path / str(seed), [check]).failures
        caught += [bool(failures)] * hosts.has_damaged
        if len(caught) == 16:
            break
    assert sum(caught) > len(caught) / 2 >= 4, caught


def test_an_old_softmax_of_an_empty_tensor_survives_a_later_opset():
    text = "g (float[a, b, 3] x) => (float[a, b, 3] y) { s = Softmax <axis = 1> (x)  y = Abs(s) }"
    graftwork("cast", save(build(text, opsets='"": 11')), "-o", "out.onnx", "--to", "bf16")
    save(edits.widened(onnx.load("out.onnx")), "wide.onnx")
    assert run_model("wide.onnx", x=normal(2, 3, 3)[:, :0])[0].shape == (2, 0, 3)
