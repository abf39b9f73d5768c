"""Usage: compressor_job CHECKPOINT SAMPLES.npz OUTPUT_FOLDER

SparseGPT at 2:4 in llm-compressor, in float32.
"""

from __future__ import annotations

import sys

import numpy as np
from datasets import Dataset
from llmcompressor import oneshot
from llmcompressor.modifiers.pruning import SparseGPTModifier
from transformers import AutoModelForCausalLM


def main() -> None:
    source, samples, target = sys.argv[1:]
    model = AutoModelForCausalLM.from_pretrained(source, dtype="float32")
    tokens = np.load(samples)["input_ids"]
    oneshot(
        model=model,
        dataset=Dataset.from_dict({"input_ids": tokens, "attention_mask": np.ones_like(tokens)}),
        recipe=SparseGPTModifier(sparsity=0.5, mask_structure="2:4", ignore=["re:.*lm_head"]),
        num_calibration_samples=len(tokens),
        max_seq_length=tokens.shape[1],
    )
    model.save_pretrained(target, save_compressed=False)


if __name__ == "__main__":
    main()
