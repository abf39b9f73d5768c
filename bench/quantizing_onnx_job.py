"""Usage: quantizing_onnx_job MODEL SAMPLES.npz OUTPUT METHOD [products]

ONNX Runtime's static quantizer. With `products` it rounds only the inputs of MatMuls, which is its
best setting for a transformer.
"""

from __future__ import annotations

import sys

import numpy as np
from onnxruntime.quantization import CalibrationMethod

from tests.quantize import peer

PRODUCTS = {
    "op_types_to_quantize": ["MatMul"],
    "extra_options": {"MatMulConstBOnly": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]},
}


def main(source: str, samples: str, output: str, method: str, *is_for_products: str) -> None:
    arrays = dict(np.load(samples))
    count = len(next(iter(arrays.values())))
    size = 4 if "input_ids" in arrays else 1
    batches = (
        {name: x[at : at + size] for name, x in arrays.items()} for at in range(0, count, size)
    )
    options = PRODUCTS if is_for_products else {}
    peer.quantize(  # type: ignore[no-untyped-call]
        source, output, "QDQ", batches, calibrate_method=CalibrationMethod[method], **options
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
