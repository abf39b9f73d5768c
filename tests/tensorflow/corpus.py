"""The public TensorFlow and Keras files beside the checkout."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support.programs import ROOT
from tests.support.real_models import UnavailableError

CORPUS = ROOT.parent / "shared" / "corpus" / "tensorflow"


def files(pattern):
    """Test parameters. Without the corpus there is one, which `require` turns into a skip."""
    found = sorted(CORPUS.glob(pattern)) or [CORPUS / pattern]
    return [pytest.param(path, id=str(path.relative_to(CORPUS))) for path in found]


def require(path):
    if not (CORPUS / path).exists():
        raise UnavailableError(f"{path} is not in the corpus beside the checkout")
    return CORPUS / path


@dataclass
class StoredCase:
    """A dl4j graph's folder names its inputs and outputs in the names of its files."""

    feeds: dict
    outputs: list

    @staticmethod
    def beside(graph_file, graph):
        folder, nodes = graph_file.parent, {node.name: node for node in graph.node}

        def named(kind):
            for file in sorted(folder.rglob(f"*.{kind}.csv")):
                if file.parent != folder and (file.parent / graph_file.name).exists():
                    continue
                name = str(file.relative_to(folder)).removesuffix(f".{kind}.csv")
                name = name.replace("____", "/")
                node, port = re.fullmatch(r"(.*?)(?:\.(\d+))?", name).groups()
                yield file, (f"{name}:0" if name in nodes else f"{node}:{port or 0}")

        feeds = {}
        for file, tensor in named("placeholder"):
            dtype = tf.as_dtype(nodes[tensor.split(":")[0]].attr["dtype"].type).as_numpy_dtype
            feeds[tensor] = read_array(file).astype(dtype)
        return StoredCase(feeds, [tensor for _, tensor in named("prediction")])


def read_array(file: Path):
    words = file.read_text().lower().replace("true", "1").replace("false", "0").split()
    shape = [int(float(size)) for size in file.with_suffix(".shape").read_text().split()]
    return np.array(words, float).reshape([] if shape == [0] and words else shape)
