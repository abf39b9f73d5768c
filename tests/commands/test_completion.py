"""The real bash completes with the script."""

import subprocess

import pytest

from tests.support.programs import run


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("qua", ["quantize"]),
        ("plugin ", ["list", "match", "replace"]),
        ("engine build model.onnx --max-b", ["--max-batch-size"]),
        ("check lint model.onnx --outp", ["--output"]),
        ("cast model.onnx --to bf", ["bf16", "bfloat16"]),
        ("cast mod", []),
    ],
)
def test_commands_flags_and_choices(typed, offered):
    words = " ".join(f"'{word}'" for word in f"graftwork {typed}".split(" "))
    ask = f"COMP_WORDS=({words}); COMP_CWORD={typed.count(' ') + 1}; _graftwork; "
    ask += 'echo "${COMPREPLY[@]}"'
    script = run("completion", "bash").stdout + ask
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offered
