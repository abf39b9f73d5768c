"""Runs a tokenizer.json for Graftwork, which embeds this script: see text.cpp.

The first message is the file's path, to which the reply is the tokens that start every sequence.
Each later one is a text to encode or a list of tokens to decode.
"""

from __future__ import annotations

import importlib
from typing import Any

import graftwork_channel as channel

LONGEST_CAUSE = 500


def load_tokenizer(path: str) -> Any:
    """One that neither cuts nor pads."""
    tokenizer = importlib.import_module("tokenizers").Tokenizer.from_file(path)
    if hasattr(tokenizer, "compile"):  # From tokenizers 1 on.
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def find_prefix(tokenizer: Any) -> list[int]:
    whole, own = tokenizer.encode("a").ids, tokenizer.encode("a", add_special_tokens=False).ids
    starts = [start for start in range(len(whole)) if own and whole[start:][: len(own)] == own]
    return list(whole[: max(starts, default=0)])


def main() -> None:
    path = channel.receive()
    try:
        tokenizer = load_tokenizer(path)
        channel.send(find_prefix(tokenizer))
        while True:
            request = channel.receive()
            if isinstance(request, str):
                channel.send(tokenizer.encode(request, add_special_tokens=False).ids)
            else:
                channel.send(tokenizer.decode(request))
    except ImportError:
        channel.send_failure(
            "NotFound", "this Python has no tokenizers; run `pip install tokenizers`"
        )
    except Exception as error:
        channel.send_failure("InvalidInput", f"cannot use {path}: {error}"[:LONGEST_CAUSE])


if __name__ == "__main__":
    main()
