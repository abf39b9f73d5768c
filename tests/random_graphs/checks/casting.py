"""cast may change an output by what the new type's rounding explains, and by no more."""

from onnx import TensorProto

from tests.random_graphs import edits
from tests.random_graphs.hosts import expect


def _narrow(subject, to, new_type):
    source = subject.command("fold")[0] if subject.chance(0.3) else None
    operators = sorted({node.op_type for node in edits.nodes_of(subject.model)})
    options = {
        "convert_io": subject.chance(0.25),
        "keep_fp32": subject.some(operators, 2) if subject.chance(0.2) else None,
        "no_default_fp32": subject.chance(0.25) and not subject.case.draft.needs_float32,
    }
    path, report = subject.command("cast", source, to=to, **options)
    kept = [TensorProto.FLOAT] * any("stays float32" in each for each in report["warnings"])
    new_types = {
        TensorProto.FLOAT: [new_type, *kept],
        TensorProto.FLOAT16: [TensorProto.FLOAT16, new_type, *kept],
    }
    retyped = new_types if options["convert_io"] else None
    subject.judge(path, retyped=retyped, precision=to, emulated=to == "bf16")
    return report["converted_nodes"] > 0


def to_float16(subject):
    return _narrow(subject, "fp16", TensorProto.FLOAT16)


def _takes_bfloat16(subject):
    """The type came with opset 13, and a model from opset 11 on can be raised to that."""
    return subject.case.draft.opset >= 11


def to_bfloat16(subject):
    """The CPU provider lacks most kernels, so the numbers come from a copy in float32."""
    return _takes_bfloat16(subject) and _narrow(subject, "bf16", TensorProto.BFLOAT16)


def to_float32(subject):
    source, precision = None, "fp32"
    if subject.chance(0.3):
        precision = "bf16" if _takes_bfloat16(subject) and subject.chance(0.5) else "fp16"
        source, _ = subject.command("cast", to=precision)
    converts_ports = subject.chance(0.5)
    path, report = subject.command("cast", source, to="fp32", convert_io=converts_ports)
    retyped = {TensorProto.FLOAT16: [TensorProto.FLOAT]} if converts_ports else None
    written = subject.judge(path, retyped=retyped, precision=precision)
    types = {tensor.data_type for tensor in edits.tensors_of(written).values()}
    expect(TensorProto.BFLOAT16 not in types, "a constant is still bfloat16")
    return report["converted_nodes"] > 0
