"""The commands' keyword arguments. Each is the flag of that name, which `help` explains."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from graftwork.progress import Progress

StrPath: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]
Size: TypeAlias = int | str
#: A name or None is a free dimension.
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]
#: Shapes by name, or the command line's NAME:[SIZE,...]:DTYPE.
Ports: TypeAlias = Names | Shapes
Bounds: TypeAlias = float | Mapping[str, float]
Range: TypeAlias = tuple[float, float]
#: Arrays by name for one run or for each, or files of them.
Samples: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | StrPath | Sequence[StrPath]


class Common(TypedDict, total=False):
    verbose: bool
    progress: Progress


class Threaded(Common, total=False):
    threads: int


class Reading(Common, total=False):
    external_data_dir: StrPath
    ignore_external_data: bool


class Choosing(TypedDict, total=False):
    ckpt: StrPath
    tags: Names
    signature: str


class Layout(Threaded, total=False):
    save_external_data: bool | StrPath
    external_data_size_threshold: Size
    inline: bool


class Library(TypedDict, total=False):
    onnxruntime_lib: StrPath
    provider_options: Mapping[str, Any]
    provider_lib: StrPath


class Runtime(Library, total=False):
    providers: Names


class Trying(TypedDict, total=False):
    input_shapes: Shapes
    val_range: Range | Mapping[str, Range]
    seed: int
    iterations: int
    load_inputs: Samples
    atol: Bounds
    rtol: Bounds


class Running(Runtime, Trying, total=False):
    pass


class RunningTensorFlow(Running, total=False):
    tensorflow_lib: StrPath
    gpu_memory_fraction: float
    allow_growth: bool
    xla: bool


class Cutting(TypedDict, total=False):
    inputs: Ports
    outputs: Names
    exclude_outputs: Names


class Graphs(Cutting, total=False):
    freeze_graph: bool
    save_pb: StrPath
    save_tensorboard: StrPath


class Writing(Reading, Layout, total=False):
    pass


class Verified(Writing, Running, total=False):
    verify: bool
    no_load_check: bool


class Load(Reading, Choosing, total=False):
    pass


class Check(Load, Threaded, total=False):
    pass


class Inspect(Load, Threaded, total=False):
    show: Names
    hash_weights: bool
    save_tensorboard: StrPath


class Sparsity(Reading, Threaded, total=False):
    pass


class Diff(Threaded, Choosing, total=False):
    exit_code: bool


class Segmenting(TypedDict, total=False):
    minimum_segment_size: int
    operators: StrPath | Sequence[StrPath]


class Partition(Load, Threaded, Segmenting, total=False):
    save_segments: StrPath


class EngineExtract(Load, Threaded, total=False):
    pass


class EngineBuild(Writing, Choosing, Library, Trying, Segmenting, total=False):
    verify: bool
    provider: Literal["tensorrt", "tensorrt-rtx", "openvino"]
    workspace_size: Size
    max_batch_size: int
    trt_min_shapes: Shapes
    trt_opt_shapes: Shapes
    trt_max_shapes: Shapes
    fp16: bool
    int8: bool
    fp8: bool
    sparse_weights: bool
    refittable: bool
    cache: StrPath


class Draw(Load, Threaded, Segmenting, total=False):
    segments: bool
    depth: int
    around: str
    radius: int
    graphviz: StrPath


class Convert(Verified, Choosing, Graphs, RunningTensorFlow, total=False):
    opset: int
    inputs_as_nchw: Names
    python: StrPath


class Freeze(Threaded, Choosing, Cutting, RunningTensorFlow, total=False):
    save_tensorboard: StrPath
    verify: bool


class Prune(Writing, Runtime, total=False):
    method: Literal["magnitude", "wanda", "sparsegpt"]
    calibration: Samples
    batch_size: int
    max_error: float
    held_out: Samples
    padding_mask: Names
    keep_padding: bool
    save_checkpoint: StrPath
    include: Names
    exclude: Names


class Strip(Writing, total=False):
    exclude_list: StrPath


class Reconstruct(Writing, total=False):
    seed: int


class Compress(Threaded, total=False):
    verify: bool
    format: Literal["auto", "dense", "sparse-24-bitmask", "sparse-bitmask"]
    targets: Names
    ignore: Names


class Decompress(Threaded, total=False):
    verify: bool
    skip: Names


class Fold(Verified, total=False):
    override_input_shapes: Shapes
    outputs: Names
    exclude_outputs: Names
    fold_size_threshold: Size
    no_fold_shapes: bool
    fold_constants: bool
    cleanup: bool
    toposort: bool
    force_fallback_shape_inference: bool


class Cast(Verified, total=False):
    keep_fp32: Names
    no_default_fp32: bool
    convert_io: bool


class Extract(Verified, total=False):
    inputs: Ports
    outputs: Names
    force_fallback_shape_inference: bool


class Insert(Writing, total=False):
    domain: str
    name: str
    inputs: Names
    attrs: Mapping[str, Any]
    onnxruntime_lib: StrPath
    no_load_check: bool


class Run(Load, Threaded, Graphs, RunningTensorFlow, total=False):
    warm_up: int
    validate: bool
    save_inputs: StrPath
    save_outputs: StrPath
    load_outputs: Samples
    onnxrt: bool
    tf: bool


class Compare(Threaded, Choosing, Cutting, RunningTensorFlow, total=False):
    layerwise: bool


class Plugins(TypedDict, total=False):
    tolerance: float
    python: StrPath
    shape_inference: bool


class PluginList(Reading, Plugins, total=False):
    include: Names
    exclude: Names
    explain: bool


class PluginReplace(Verified, Plugins, total=False):
    config: StrPath
    no_fallback: bool
