"""Print src/target/kernels.txt from the registry of the installed ONNX Runtime.

A line is an operator, the first and the last opset that it holds for, a type variable, and the
types, by ONNX's numbers, that the CPU provider has kernels for.
"""

from __future__ import annotations

from collections import defaultdict

import onnx
from onnxruntime.capi import onnxruntime_pybind11_state as registry

FIRST_OPSET, LAST_OPSET = 13, 23


def main() -> None:
    numbers = {
        f"tensor({name.lower()})": value for name, value in onnx.TensorProto.DataType.items()
    }
    types: dict[tuple[str, int, int, str], set[int]] = defaultdict(set)
    for kernel in registry.get_all_opkernel_def():
        first, last = kernel.version_range
        first, last = max(first, FIRST_OPSET), min(last, LAST_OPSET)
        if kernel.provider != "CPUExecutionProvider" or kernel.domain or first > last:
            continue
        for variable, names in kernel.type_constraints.items():
            types[kernel.op_name, first, last, variable] |= {
                numbers[n] for n in names if n in numbers
            }
    for key, found in sorted(types.items()):
        if found:
            print(*key, *sorted(found))


if __name__ == "__main__":
    main()
