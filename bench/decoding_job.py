"""Usage: decoding_job ROUNDS FOLDER...

Prints each folder's median tokens a second under onnxruntime-genai. The models take turns.
"""

from __future__ import annotations

import statistics
import sys
import time
from typing import Any

import onnxruntime_genai as genai

PROMPT, NEW_TOKENS = list(range(1000, 1128)), 64


def rate_of(model: Any) -> float:
    settings = genai.GeneratorParams(model)
    length = len(PROMPT) + NEW_TOKENS + 1
    settings.set_search_options(min_length=length, max_length=length, do_sample=False)
    generator = genai.Generator(model, settings)
    generator.append_tokens(PROMPT)
    generator.generate_next_token()
    start = time.perf_counter()
    for _ in range(NEW_TOKENS):
        generator.generate_next_token()
    return NEW_TOKENS / (time.perf_counter() - start)


def main(rounds: str, *folders: str) -> None:
    models = [genai.Model(folder) for folder in folders]
    rates = [[rate_of(model) for model in models] for _ in range(int(rounds))]
    for own in zip(*rates, strict=True):
        print(f"{statistics.median(own):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
