"""Each command as a function. A pass with no output leaves its result in `report.model`."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from graftwork._dispatch import dispatch, keywords
from graftwork.model import Model
from graftwork.options import Names, Samples, StrPath
from graftwork.report import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from graftwork import options as takes

Source: TypeAlias = StrPath | Model
Function = TypeVar("Function", bound=Callable[..., object])


def _explained(function: Function) -> Function:
    """Adds the help that the command line gives for each argument."""
    helps = keywords()[function.__name__.replace("_", " ")]
    lines = "\n".join(f"{keyword}: {text}" for keyword, text in helps.items())
    function.__doc__ = f"{function.__doc__}\n\n{textwrap.indent(lines, '    ')}"
    return function


@_explained
def load(model: StrPath, **options: Unpack[takes.Load]) -> Model:
    """Read the structure of an ONNX, TensorFlow or Keras model. The weights stay in their files."""
    return dispatch("load", options, model=model).model


@_explained
def run(model: Source, feed: Samples | None = None, **options: Unpack[takes.Run]) -> Report:
    """Run a model on the arrays in `feed`, and random ones for the rest. See `report.arrays`."""
    given = {key: value for key, value in options.items() if value is not None}
    more: dict[str, Any] = {} if feed is None else {"load_inputs": feed}
    return dispatch("run", given, model=model, **more)


def operators() -> Report:
    """List the TensorFlow operators and Keras layers that `convert` takes."""
    return dispatch("operators", {})


@_explained
def inspect(model: Source, **options: Unpack[takes.Inspect]) -> Report:
    """Show the inputs, outputs, operators and sizes."""
    return dispatch("inspect", options, model=model)


@_explained
def check(model: Source, **options: Unpack[takes.Check]) -> Report:
    """Validate a model or a checkpoint, and raise if it is not valid."""
    return dispatch("check", options, model=model)


@_explained
def sparsity(model: Source, **options: Unpack[takes.Sparsity]) -> Report:
    """Show each weight's share of zeros and whether it is 2:4."""
    return dispatch("sparsity", options, model=model)


@_explained
def diff(model: Source, other: Source, **options: Unpack[takes.Diff]) -> Report:
    """List what changed between two models or two checkpoints."""
    return dispatch("diff", options, model=model, other=other)


@_explained
def draw(model: Source, output: StrPath, **options: Unpack[takes.Draw]) -> Report:
    """Draw a model as .dot, .svg, .png, .pdf or .html."""
    return dispatch("draw", options, model=model, output=output)


@_explained
def compare(model: Source, other: Source, **options: Unpack[takes.Compare]) -> Report:
    """Run two models on the same inputs. The report is false unless they agree."""
    return dispatch("compare", options, model=model, other=other)


@_explained
def convert(
    model: Source, output: StrPath | None = None, **options: Unpack[takes.Convert]
) -> Report:
    """Convert a TensorFlow or Keras model to ONNX, or save a model again."""
    return dispatch("convert", options, model=model, output=output)


@_explained
def freeze(model: Source, output: StrPath | None = None, **options: Unpack[takes.Freeze]) -> Report:
    """Make one TensorFlow graph of a SavedModel or a checkpoint."""
    return dispatch("freeze", options, model=model, output=output)


@_explained
def fold(model: Source, output: StrPath | None = None, **options: Unpack[takes.Fold]) -> Report:
    """Fold constants, shapes and batch norms, and remove what is not needed."""
    return dispatch("fold", options, model=model, output=output)


@_explained
def sanitize(model: Source, output: StrPath | None = None, **options: Unpack[takes.Fold]) -> Report:
    """As `fold`, but only what the options ask for."""
    return dispatch("sanitize", options, model=model, output=output)


@_explained
def cast(
    model: Source, output: StrPath | None = None, *, to: str, **options: Unpack[takes.Cast]
) -> Report:
    """Make a model compute in fp16, bf16 or fp32."""
    return dispatch("cast", options, model=model, output=output, to=to)


@_explained
def extract(
    model: Source, output: StrPath | None = None, **options: Unpack[takes.Extract]
) -> Report:
    """Cut out the part of a model between some tensors."""
    return dispatch("extract", options, model=model, output=output)


@_explained
def insert(
    model: Source,
    output: StrPath | None = None,
    *,
    op: str,
    outputs: Names,
    **options: Unpack[takes.Insert],
) -> Report:
    """Add a node, between two tensors or in place of the nodes there."""
    return dispatch("insert", options, model=model, output=output, op=op, outputs=outputs)


@_explained
def prune(model: Source, output: StrPath | None = None, **options: Unpack[takes.Prune]) -> Report:
    """Make the weights of a model or a checkpoint 2:4 sparse."""
    return dispatch("prune", options, model=model, output=output)


@_explained
def strip(model: Source, output: StrPath | None = None, **options: Unpack[takes.Strip]) -> Report:
    """Remove the values of a model's weights."""
    return dispatch("strip", options, model=model, output=output)


@_explained
def reconstruct(
    model: Source, output: StrPath | None = None, **options: Unpack[takes.Reconstruct]
) -> Report:
    """Fill a stripped model with proxy weights."""
    return dispatch("reconstruct", options, model=model, output=output)


@_explained
def compress(model: StrPath, output: StrPath, **options: Unpack[takes.Compress]) -> Report:
    """Store a sparse checkpoint's matrices without their zeros."""
    return dispatch("compress", options, model=model, output=output)


@_explained
def decompress(model: StrPath, output: StrPath, **options: Unpack[takes.Decompress]) -> Report:
    """Make a compressed checkpoint dense."""
    return dispatch("decompress", options, model=model, output=output)


@_explained
def plugin_list(
    model: Source, *, plugin_dir: StrPath, **options: Unpack[takes.PluginList]
) -> Report:
    """Count the places where each plugin's pattern matches."""
    return dispatch("plugin list", options, model=model, plugin_dir=plugin_dir)


@_explained
def plugin_match(
    model: Source,
    output: StrPath | None = None,
    *,
    plugin_dir: StrPath,
    **options: Unpack[takes.PluginList],
) -> Report:
    """Find the plugins' subgraphs, and save them in a config.yaml to edit."""
    return dispatch("plugin match", options, model=model, output=output, plugin_dir=plugin_dir)


@_explained
def plugin_replace(
    model: Source,
    output: StrPath | None = None,
    *,
    plugin_dir: StrPath,
    **options: Unpack[takes.PluginReplace],
) -> Report:
    """Replace the subgraphs in a config.yaml; for a loaded model with no config, all that match."""
    return dispatch("plugin replace", options, model=model, output=output, plugin_dir=plugin_dir)


@_explained
def partition(model: Source, **options: Unpack[takes.Partition]) -> Report:
    """Find the segments that TensorRT can take, and say why the rest stays out."""
    return dispatch("partition", options, model=model)


@_explained
def engine_build(
    model: Source, output: StrPath | None = None, **options: Unpack[takes.EngineBuild]
) -> Report:
    """Compile a model's segments to engines, through a provider of ONNX Runtime."""
    return dispatch("engine build", options, model=model, output=output)


@_explained
def engine_extract(
    model: Source, output: StrPath, **options: Unpack[takes.EngineExtract]
) -> Report:
    """Write the engines of EPContext and TRTEngineOp nodes to files."""
    return dispatch("engine extract", options, model=model, output=output)
