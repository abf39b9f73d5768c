"""A stripped export says nothing of the code or the machine that made it."""

import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from tests.support.models import run_model
from tests.support.programs import graftwork

SOURCE = """
import torch

class SecretNet(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(8, 8)
        self.second = torch.nn.Linear(8, 8)

    def secret_trick(self, x):
        return torch.relu(self.first(x))

    def forward(self, x):
        return self.second(self.secret_trick(x))
"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "legacy"])
def test_pytorch(dynamo, tmp_path):
    script = tmp_path / "secret_project" / "net.py"
    script.parent.mkdir()
    script.write_text(SOURCE)
    net = runpy.run_path(str(script))["SecretNet"]().eval()
    # The legacy exporter keeps its traces only when it is verbose.
    options = {"dynamo": dynamo, "verbose": not dynamo, "input_names": ["x"]}
    torch.onnx.export(net, (torch.ones(2, 8),), "model.onnx", **options)
    traces = [b"secret_project", b"secret_trick", b"site-packages", b".py"]
    assert all(trace in Path("model.onnx").read_bytes() for trace in traces)

    assert graftwork("strip", "model.onnx", "-o", "stripped.onnx")["removed_notes"] >= 3
    stripped = Path("stripped.onnx").read_bytes()
    assert [trace for trace in traces if trace in stripped] == []
    nodes = [onnx.load(path).graph.node for path in ("model.onnx", "stripped.onnx")]
    assert [node.name for node in nodes[0]] == [node.name for node in nodes[1]]

    graftwork("reconstruct", "stripped.onnx", "-o", "proxy.onnx")
    assert np.isfinite(run_model("proxy.onnx", x=np.ones((2, 8), np.float32))).all()
