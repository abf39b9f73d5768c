"""A pipeline gives what its commands give in turn, and refuses a wrong step before any work."""

import shlex
import shutil
from pathlib import Path

import graftwork as gw
import numpy as np
import onnx
import pytest

from tests.support import writers
from tests.support.large_models import write_decoder
from tests.support.models import build, files_in, load_arrays, normal, pruned, run_model, save
from tests.support.plugins import EXAMPLES
from tests.support.programs import (
    GRAFTWORK,
    OPENVINO_RUNTIME,
    bytes_read_by,
    graftwork,
    measure,
    refusal,
    run,
)

USUAL = ["fold", "cast --to fp16", "prune"]


def model(**how):
    text = """g (float[n, 64] x) => (float[n, 32] y) {
        t = Transpose(w)  h = MatMul(x, t)  s = Sigmoid(h)  a = Mul(h, s)  y = MatMul(a, v) }"""
    return save(build(text, w=normal(32, 64) / 8, v=normal(32, 32) / 8), **how)


def flags(steps):
    return [word for step in steps for word in ("--step", step)]


def pipeline(source, steps, *more, output="out.onnx"):
    return graftwork("pipeline", source, "-o", output, *flags(steps), *more)


def in_turn(source, steps, name="out.onnx"):
    """The folder that the last command wrote into, and the reports."""
    reports = []
    for index, step in enumerate(steps):
        target = Path(f"turn{index}") / name
        target.parent.mkdir()
        words = shlex.split(step)
        length = 2 if words[0] == "plugin" else 1
        reports.append(graftwork(*words[:length], source, "-o", target, *words[length:]))
        source = target
    return source.parent, reports


def contents(folder):
    return {Path(name).relative_to(folder): data for name, data in files_in(folder).items()}


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        USUAL,
        ["prune", "fold", "cast --to bf16", "cast --to fp32"],
        ["fold --override-input-shapes x:[2,64]", "prune --exclude 'v*'", "strip"],
        ["extract --outputs a", "insert --op Elu --inputs h --outputs h --attrs alpha=2", "fold"],
    ],
    ids=" | ".join,
)
def test_the_bytes_and_reports_are_those_of_the_commands_in_turn(steps, external):
    folder, reports = in_turn(model(external=external), steps)
    Path("piped").mkdir()
    report = pipeline("model.onnx", steps, output="piped/out.onnx")
    assert contents("piped") == contents(folder)
    for step, entry, alone in zip(steps, report["steps"], reports, strict=True):
        assert entry.pop("step") == step.split()[0]
        assert entry == {key: alone[key] for key in entry}


def test_onnx_runtime_computes_what_the_pruned_weights_give():
    report = pipeline(model(), USUAL)
    x = normal(3, 64)
    w, v = (
        pruned((array / 8).astype(np.float16), 0) for array in (normal(32, 64).T, normal(32, 32))
    )
    h = x @ w
    np.testing.assert_allclose(run_model("out.onnx", x=x)[0], h / (1 + np.exp(-h)) @ v, atol=1e-2)
    assert {array.dtype.name for array in load_arrays("out.onnx").values()} == {"float16"}
    assert report["load_check"]["loaded"]


def test_the_text_tells_of_each_step_and_of_one_load_check():
    steps = ["extract --outputs a", *USUAL]
    text = run("pipeline", model(), "-o", "out.onnx", *flags(steps)).stdout
    assert "1. extract\n  Kept 4 of 5 nodes" in text
    assert "4. prune\n  Pruned 1 weight" in text
    assert text.count("loads the graph") == text.count("Wrote") == 1


def test_verify_says_which_steps_it_covers():
    report = pipeline(model(), USUAL, "--verify")
    assert [bool(step["verified"]) for step in report["steps"]] == [True, True, False]
    assert "verified" not in report
    assert report["load_check"]["loaded"]
    report = pipeline("model.onnx", ["fold", "prune", "cast --to fp16"], "--verify")
    assert report["steps"][2]["verified"]["ran_as_written"]
    assert "load_check" not in report
    command = ["pipeline", "model.onnx", "-o", "out.onnx", "--step", "prune", "--verify"]
    assert "nothing to check" in refusal(*command, status=2)


@pytest.mark.parametrize("steps", [USUAL, USUAL[:2]])
def test_a_step_that_fails_its_verification_is_named_and_nothing_is_written(steps):
    command = ["pipeline", model(), "-o", "out.onnx", *flags(steps), "--verify"]
    error = refusal(*command, "--atol", "1e-5", "--rtol", "1e-5")
    assert "--atol and --rtol allow more" in error
    assert "(step 2, cast)" in error
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize(
    ("step", "status", "message"),
    [
        ("cast", 2, "cast needs --to (step 2, cast)"),
        ("cast --to int3", 2, "--to takes one of fp16"),
        ("cast --to fp32 --keep-fp32 Mul", 2, "for a cast to half precision"),
        ("cast --to fp16 --keep-fp23 Mul", 2, "did you mean '--keep-fp32'"),
        ("cast --to fp16 --verify", 2, "give --verify to the pipeline"),
        ("prune -o other.onnx", 2, "give --output to the pipeline"),
        ("prune model.onnx", 2, "a step names no input"),
        ("prune --exclude 're:('", 2, "pattern 're:('"),
        ("prune --exclude 'a", 2, "quote is not closed"),
        ("prune --method wanda", 2, "need --calibration"),
        ("prune --method wanda --calibration absent.npz", 1, "absent.npz"),
        ("strip --exclude-list out.onnx", 2, "--output would destroy what --exclude-list reads"),
        ("fold --override-input-shapes x:2", 2, "takes NAME:[SIZE,...]"),
        ("compress", 1, "needs a checkpoint (step 2, compress)"),
        ("inspect", 2, "'inspect' is not a step; those are cast"),
        ("convert", 2, "converts its input by itself"),
        ("", 2, "is not a step"),
    ],
)
def test_a_wrong_step_is_refused_before_the_first_is_applied(step, status, message):
    Path("out.onnx").write_text("earlier")
    steps = flags(["extract --outputs missing", step])
    assert message in refusal("pipeline", model(), "-o", "out.onnx", *steps, status=status)
    assert Path("out.onnx").read_text() == "earlier"


def test_it_takes_steps_or_a_recipe():
    command = ["pipeline", model(), "-o", "out.onnx"]
    for more in ([], ["--step", "fold", "--recipe", "recipe.yaml"]):
        assert "either --step or --recipe" in refusal(*command, *more, status=2)


def test_a_warning_and_an_error_name_their_step():
    (warning,) = pipeline(model(), ["fold", "prune --exclude nothing"])["warnings"]
    assert warning.endswith("(step 2, prune)")
    steps = flags(["fold", "strip", "prune"])
    assert "(step 3, prune)" in refusal("pipeline", "model.onnx", "-o", "o.onnx", *steps)


def test_plugins_replace_all_that_match_after_the_earlier_steps():
    report = pipeline(model(), ["fold", f"plugin replace --plugin-dir '{EXAMPLES}'"], "--verify")
    assert report["steps"][1]["replaced"] == {"silu": 1}
    x = normal(3, 64)
    np.testing.assert_allclose(run_model("out.onnx", x=x), run_model("model.onnx", x=x), atol=1e-5)


def test_a_second_output_has_the_weights_of_its_own_step():
    source = writers.built(Path(), 0)
    graftwork("prune", source, "-o", "alone.onnx", "--save-checkpoint", "alone")
    pipeline(source, ["prune --save-checkpoint piped", "strip"])
    assert contents("piped") == contents("alone")


def test_a_tensorflow_graph_is_converted_first():
    graftwork("convert", writers.graph(Path(), 0), "-o", "converted.onnx", "--opset", 15)
    (name,) = (port.name for port in onnx.load("converted.onnx").graph.input)
    steps = [f"insert --op Neg --inputs {name} --outputs {name}", "cast --to fp16"]
    folder, _ = in_turn("converted.onnx", steps)
    pipeline("in.pbtxt", steps, "--opset", 15)
    assert Path("out.onnx").read_bytes() == (folder / "out.onnx").read_bytes()
    assert run_model("out.onnx", **{name: np.float32([1, 2])})[0].tolist() == [-2, -4]


@pytest.mark.slow
def test_engines_are_built_last():
    build_step = "engine build --provider openvino"
    report = pipeline(model(), ["fold", build_step], *OPENVINO_RUNTIME)
    assert len(report["steps"][1]["engines"]) == 1
    steps = flags([build_step, "fold"])
    assert "no step may follow" in refusal(
        "pipeline", "model.onnx", "-o", "o.onnx", *steps, status=2
    )


@pytest.mark.slow
@pytest.mark.parametrize("by_node", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_weights_are_read_once(dtype, by_node):
    path = write_decoder(Path("in.onnx"), 2, 1000, transposed=by_node, by_node=by_node, dtype=dtype)
    command = [GRAFTWORK, "pipeline", path, "-o", "out.onnx", *flags(USUAL), "--no-load-check"]
    size = Path("in.onnx.data").stat().st_size
    count, calls = bytes_read_by([*command, "--threads", 2])
    assert size < count < 1.15 * size
    assert calls < count / 4096
    assert measure(command).peak_mib < 100


@pytest.mark.parametrize("last", ["fold", "prune", "strip", "extract --outputs h"])
@pytest.mark.parametrize("huge", ["w", "v"])
def test_a_huge_value_deep_in_a_weight_is_found_as_by_a_cast_that_looks_first(huge, last):
    weights = {"w": normal(512, 256) / 16, "v": normal(512, 256) / 16}
    weights[huge][400, 7] = 1e5
    text = """g (float[2, 256] x) => (float[2, 256] y) {
        t = Transpose(w)  h = MatMul(x, t)  y = MatMul(h, v) }"""
    path = save(build(text, **weights))
    steps = ["fold", "cast --to fp16", last]
    report = pipeline(path, steps)
    gw.load(path).fold().cast("fp16").save("looked.onnx")
    graftwork(*last.split(), "-o", "expected.onnx", "looked.onnx")
    assert Path("out.onnx").read_bytes() == Path("expected.onnx").read_bytes()
    assert report["steps"][1]["kept_fp32"]
    if last == "fold":
        x = normal(2, 256)
        (y,) = run_model("out.onnx", x=x)
        expected = x @ weights["w"].T @ weights["v"]
        np.testing.assert_allclose(y, expected, atol=np.abs(expected).max() / 100)


RECIPES = {
    "maps": "steps:\n  - fold\n  - cast:\n      to: fp16\n      keep_fp32: [Sigmoid]\n  - prune:\n",
    "bare list": "- fold\n- cast: {to: fp16, keep-fp32: Sigmoid, convert_io: no}\n- prune: {}\n",
    "lines": "steps:\n- fold\n- cast --to fp16 --keep-fp32 Sigmoid  # why\n- prune\n",
    "flags": '---\nsteps: [fold, {cast: --to=fp16 --keep-fp32 Sigmoid}, "prune"]\n...\n',
    "json": '{"steps": ["fold", {"cast": {"--to": "fp16", "keep_fp32": ["Sigmoid"]}}, "prune"]}',
}


@pytest.mark.parametrize("form", RECIPES)
def test_a_recipe_gives_what_its_steps_give(form):
    pipeline(model(), ["fold", "cast --to fp16 --keep-fp32 Sigmoid", "prune"], output="steps.onnx")
    for encoding, newline in [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]:
        Path("recipe.yaml").write_text(RECIPES[form], encoding, newline=newline)
        graftwork("pipeline", "model.onnx", "-o", "out.onnx", "--recipe", "recipe.yaml")
        assert Path("out.onnx").read_bytes() == Path("steps.onnx").read_bytes()


def test_a_recipe_has_typed_values_and_paths_from_its_own_folder():
    Path("recipes").mkdir()
    Path("recipes/keep.txt").write_text("v\n")
    shutil.copytree(EXAMPLES / "silu", "recipes/plugins/silu")
    Path("recipes/all.yaml").write_text("""
        - fold: {override_input_shapes: {x: [batch, 64]}}
        - insert: {op: LeakyRelu, name: 007, inputs: x, outputs: x, attrs: {alpha: 0.25}}
        - plugin replace: {plugin_dir: plugins}
        - strip --exclude-list keep.txt""")
    graftwork("pipeline", model(), "-o", "out.onnx", "--recipe", "recipes/all.yaml")
    graph = onnx.load("out.onnx").graph
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    assert (graph.node[0].name, graph.node[0].attribute[0].f) == ("007", 0.25)
    assert "Sigmoid" not in [node.op_type for node in graph.node]
    assert [tensor.name for tensor in graph.initializer if tensor.raw_data] == ["v"]


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("", 1, "expected a list of steps"),
        ("steps: fold", 1, "line 1: expected a list of steps"),
        ("steps: [fold]\nverify: true", 1, "line 2: a recipe holds one list named steps"),
        ("- fold\n---\n- prune", 1, "line 3: a recipe is one YAML document"),
        ("- fold\n- cast: {to: fp16", 1, "line 2"),
        ("- fold\n- prune:\n    exclude: *head*", 1, "put a pattern that starts with * in quotes"),
        ("- cast:\n\tto: fp16", 1, "look for tabs"),
        ("- prune:\n    exclude: !head", 1, "line 2: put a value that starts with ! in quotes"),
        ("- fold\n- cast:\n  to: fp16", 2, "line 2: a step is a command line, or one name"),
        ("- fold\n\n- flod", 2, "line 3: 'flod' is not a step"),
        ("- cast:\n    to: fp16\n    convert_io: maybe", 2, "line 3: --convert-io takes True"),
        ("- cast:\n    to: fp16\n    to: bf16", 2, "line 3: --to is given twice"),
        ("- prune:\n    exclude:\n- fold", 2, "line 2: --exclude is empty"),
        ("- fold\n- prune: {method: wanda}", 2, "line 2: wanda, sparsegpt"),
        ("- &a [*a]", 1, "too deeply nested"),
    ],
)
def test_a_fault_in_a_recipe_is_told_with_its_line(text, status, message):
    Path("r.yaml").write_text(text)
    error = refusal("pipeline", model(), "-o", "out.onnx", "--recipe", "r.yaml", status=status)
    assert error.startswith("error: r.yaml: ")
    assert message in error


def test_given_inputs_do_not_stop_the_steps_after_a_cut():
    np.savez("inputs.npz", x=normal(3, 64))
    steps = ["--step", "extract --inputs h", "--step", "fold"]
    flags = ["-o", "out.onnx", "--verify", "--load-inputs", "inputs.npz"]
    report = graftwork("pipeline", model(), *flags, *steps)
    assert all(step["verified"]["ran_as_written"] for step in report["steps"])
    assert "no values were supplied for 'h'" in report["warnings"][0]
