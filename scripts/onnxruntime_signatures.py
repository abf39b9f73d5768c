"""Print src/surgery/casting/signatures.txt from the registry of the installed ONNX Runtime.

A line is one of the runtime's own operators that reads or writes floats: its domain ("-" for
the default one), its name, the type variables of its inputs and of its outputs, and then each
variable that may be a float, with "f" for float32, "h" for float16 and "b" for bfloat16.
"""

from __future__ import annotations

from typing import Any

from onnxruntime.capi import onnxruntime_pybind11_state as registry

LETTERS = {"tensor(float)": "f", "tensor(float16)": "h", "tensor(bfloat16)": "b"}


def variables_of(ports: list[Any]) -> str:
    return ",".join(port.typeStr for port in ports)


def main() -> None:
    for schema in sorted(registry.get_all_operator_schema(), key=lambda each: each.name):
        # The runtime defines two norms in the default domain, for every opset.
        is_early_norm = schema.name.endswith("LayerNormalization") and schema.since_version == 1
        if schema.domain != "com.microsoft" and not is_early_norm:
            continue
        floats = {
            each.type_param_str: "".join(
                letter for name, letter in LETTERS.items() if name in each.allowed_type_strs
            )
            for each in schema.type_constraints
        }
        ports = [*schema.inputs, *schema.outputs]
        is_variadic = any(port.option.name == "Variadic" for port in ports)
        if schema.inputs and not is_variadic and any(floats.values()):
            print(
                schema.domain or "-",
                schema.name,
                variables_of(schema.inputs),
                variables_of(schema.outputs),
                *(f"{name}={letters}" for name, letters in sorted(floats.items()) if letters),
            )


if __name__ == "__main__":
    main()
