"""Prints the README's chart, from the benchmark's tables in docs/performance.md.

python3 scripts/draw_chart.py > docs/chart.svg
"""

from __future__ import annotations

import math
import re
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
FIGURES = re.compile(r"([\d.]+) s, ([\d,]+) MiB")

# A job, its peer, and for each of the two the start of its row and which figures in that row.
JOBS = [
    ("Fold BERT-base", "Polygraphy", ("| `fold` |", 0), ("| Polygraphy |", 0)),
    ("Optimize BERT-base", "OnnxSlim", ("| BERT-base |", 0), ("| BERT-base |", 1)),
    ("TensorFlow ResNet to ONNX", "tf2onnx", ("| `convert` | 0.2", 0), ("| `convert` | 0.2", 1)),
    (
        "SmolLM2 to 4-bit ONNX",
        "genai builder",
        ("| `convert --quantize w4a16`", 0),
        ("| the builder, int4", 0),
    ),
    (
        "GPTQ on SmolLM2",
        "llm-compressor",
        ("| `--method gptq`", 0),
        ("| llm-compressor 0.15's GPTQ", 0),
    ),
    (
        "Calibrated INT8 MiniLM",
        "ONNX Runtime",
        ("| | `w8a8`, calibrated", 0),
        ("| | the peer |", 0),
    ),
]
# A title, a unit, the left edge, and the values at both ends of the logarithmic axis.
PANELS = [("Time", "s", 220, 0.05, 200), ("Peak memory", "MiB", 590, 8, 8000)]
ROW_HEIGHT, TOP, BAR_LENGTH = 44, 40, 210


def figures(start: str, index: int) -> tuple[str, str]:
    lines = PAGE.read_text(encoding="utf-8").splitlines()
    found = next(
        FIGURES.findall(line) for line in lines if line.startswith(start) and FIGURES.search(line)
    )
    seconds, mebibytes = found[index]
    return seconds, mebibytes


def main() -> None:
    height = TOP + ROW_HEIGHT * len(JOBS)
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 980 {height}"',
        'font-family="sans-serif" font-size="13">',
    )
    print('<rect width="100%" height="100%" fill="white"/>')
    for title, _, left, _, _ in PANELS:
        print(f'<text x="{left}" y="22" font-weight="bold">{title} (log scale)</text>')
    for row, (job, peer, ours, theirs) in enumerate(JOBS):
        top = TOP + ROW_HEIGHT * row
        print(f'<text x="10" y="{top + 21}">{job}</text>')
        for y, name, color, place in (
            (top, "Graftwork", "#2563eb", ours),
            (top + 17, peer, "#9ca3af", theirs),
        ):
            for value, (_, unit, left, least, most) in zip(figures(*place), PANELS):
                share = math.log(float(value.replace(",", "")) / least) / math.log(most / least)
                length = round(BAR_LENGTH * share)
                print(f'<rect x="{left}" y="{y}" width="{length}" height="15" fill="{color}"/>')
                print(f'<text x="{left + length + 5}" y="{y + 12}">{value} {unit}, {name}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
