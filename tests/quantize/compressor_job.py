"""llm-compressor and its converters. It runs in tests/environments/compressor.yml.

Usage: compressor_job.py [TOOL SOURCE OUTPUT]..., where a tool is a scheme or a converter.
It prints the seconds of each job, which leave its imports out.
"""

import sys
import time

from compressed_tensors.entrypoints.convert import (
    AutoAWQConverter,
    CompressedTensorsDequantizer,
    FP8BlockDequantizer,
    convert_checkpoint,
)
from compressed_tensors.quantization import preset_name_to_scheme
from llmcompressor import model_free_ptq

SPARED = ["lm_head", "re:.*embed_tokens", "re:.*\\.gate$"]
CONVERTERS = {
    "from-awq": AutoAWQConverter.from_pretrained,
    "from-fp8": lambda _source: FP8BlockDequantizer(targets=["re:.*proj$"]),
    "dequantize": lambda source: CompressedTensorsDequantizer(source, ignore=["re:.*norm$"]),
}


def run(tool, source, output):
    if tool in CONVERTERS:
        convert_checkpoint(source, output, CONVERTERS[tool](source))
        return
    name, _, group_size = tool.upper().replace("-", "_").partition(":")
    scheme = preset_name_to_scheme(name, ["Linear"])
    if group_size:
        scheme.weights.group_size = int(group_size)
    model_free_ptq(source, output, scheme=scheme, ignore=SPARED, device="cpu")


if __name__ == "__main__":
    for start in range(1, len(sys.argv), 3):
        began = time.perf_counter()
        run(*sys.argv[start : start + 3])
        print("seconds", time.perf_counter() - began)
