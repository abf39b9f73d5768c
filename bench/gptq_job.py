"""Usage: gptq_job CHECKPOINT SAMPLES.npz OUTPUT_FOLDER

GPTQ in llm-compressor: 4 bits in groups of 64. It computes in float32, its fastest on a CPU.
"""

from __future__ import annotations

import sys

import numpy as np
from compressed_tensors.quantization import preset_name_to_scheme
from datasets import Dataset
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import GPTQModifier
from transformers import AutoModelForCausalLM


def main(source: str, samples: str, target: str) -> None:
    model = AutoModelForCausalLM.from_pretrained(source, dtype="float32")
    tokens = np.load(samples)["input_ids"]
    scheme = preset_name_to_scheme("W4A16", ["Linear"])
    scheme.weights.group_size = 64
    oneshot(
        model=model,
        dataset=Dataset.from_dict({"input_ids": tokens, "attention_mask": np.ones_like(tokens)}),
        recipe=GPTQModifier(config_groups={"all": scheme}, ignore=["lm_head"]),
        num_calibration_samples=len(tokens),
        max_seq_length=tokens.shape[1],
    )
    model.save_pretrained(target, save_compressed=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
