"""The project's own scripts."""

import pytest

from scripts.check_layers import check
from scripts.install_environment import parse_requirements


@pytest.mark.parametrize(
    ("path", "include", "fault"),
    [
        ("src/graph/a.cpp", '"graftwork/tensor/tensor.h"', None),
        ("src/graph/a.cpp", '"graftwork/formats/detect.h"', "not below"),
        ("src/weights/a.cpp", "<graftwork/inspect/summary.h>", "not below"),
        ("src/graph/a.cpp", '"tensor/tiles.h"', "private"),
        ("include/graftwork/graph/a.h", "<onnx/onnx_pb.h>", "third-party"),
        ("src/new/a.cpp", "<vector>", "not a known layer"),
    ],
)
def test_the_layer_check(tmp_path, path, include, fault):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f"#include {include}\n")
    assert [fault in line for line in check(tmp_path)] == ([True] if fault else [])


def test_environment_files_are_read():
    text = "channels:\n  - c\ndependencies:\n  - a >=1  # why\n  - pip:\n      - p==2\n\n  - b\n"
    requirements = parse_requirements(text)
    assert (requirements.conda, requirements.pip) == (["a >=1", "b"], ["p==2"])
