"""Check that each folder includes only from the layers below it, as docs/architecture.md has them.

Also checks that public headers include nothing but each other and the standard library, and
that Linux's own calls are in one file.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

# Lowest first. Folders in one row know nothing of each other.
ROWS = [
    ["base"],
    ["kernels"],
    ["tensor"],
    ["graph"],
    ["formats"],
    ["jobs"],
    ["runtime", "sparse"],
    ["analysis", "quant"],
    ["rewrite"],
    ["inspect", "surgery", "weights"],
    ["calibration", "freeze", "plugin"],
    ["draw", "network", "target"],
    ["convert", "engine", "quantization"],
    ["debug", "language"],
    ["commands"],
    ["cli", "worker"],
]
ROW_OF = {layer: row for row, layers in enumerate(ROWS) for layer in layers}
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)[>"]', re.MULTILINE)


# POSIX has all other calls.
LINUX_ONLY = re.compile(
    r"<linux/|<malloc\.h>|<sched\.h>|\"/proc|\"/sys/|O_TMPFILE|::(statx|statfs|renameat2|fallocate)\("
)


def find_fault(layer: str, is_public: bool, quote: str, header: str) -> str | None:
    is_ours = quote == '"' or header.startswith("graftwork/")
    if not is_ours:
        is_standard = re.fullmatch(r"\w+", header) is not None
        return (
            "a public header may show no third-party type"
            if is_public and not is_standard
            else None
        )
    is_shared = header.startswith(("graftwork/", "internal/"))
    included = header.split("/")[1 if is_shared else 0]
    if is_public and not header.startswith("graftwork/"):
        return "that header is not public"
    if not is_shared and included != layer:
        return "that header is private to its folder"
    if included != layer and ROW_OF.get(included, len(ROWS)) >= ROW_OF[layer]:
        return f"{included} is not below {layer}"
    return None


def check(root: Path) -> list[str]:
    faults = []
    for top in (root / "include" / "graftwork", root / "src"):
        for path in sorted([*top.rglob("*.h"), *top.rglob("*.cpp")]):
            parts = path.relative_to(top).parts
            layer = parts[1] if parts[0] == "internal" else parts[0]
            name = path.relative_to(root)
            if layer not in ROW_OF:
                faults.append(f"{name}: {layer} is not a known layer")
                continue
            text = path.read_text(encoding="utf-8")
            if path.name != "linux.cpp" and LINUX_ONLY.search(text):
                faults.append(f"{name}: only base/linux.cpp may call Linux itself")
            for quote, header in INCLUDE.findall(text):
                if fault := find_fault(layer, top.name == "graftwork", quote, header):
                    faults.append(f"{name}: includes {header}: {fault}")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(check(Path(__file__).resolve().parent.parent)) or None)
