"""Prints the perplexity of each folder on a text. It runs in tests/environments/newest.yml."""

from __future__ import annotations

import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

SEQUENCES, LENGTH = 12, 512


def main(text: str, *folders: str) -> None:
    tokenizer = Tokenizer.from_file(str(Path(folders[0], "tokenizer.json")))
    ids = tokenizer.encode(Path(text).read_text(encoding="utf-8")).ids[: SEQUENCES * LENGTH]
    for folder in folders:
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
        with torch.no_grad():
            rows = torch.tensor(ids).reshape(SEQUENCES, 1, LENGTH)
            model(rows[0, :, :1])  # The first run decodes the weights, float4 only to bfloat16.
            torch.nn.Module.float(model)  # transformers refuses that for a quantized model.
            losses = [model(row, labels=row).loss for row in rows]
        print(f"{torch.stack(losses).mean().exp():.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
