"""Graftwork turns a trained model into the one that gets deployed."""

import graftwork_launcher

from graftwork import _core, layers
from graftwork._core import Graph, Layer, Match, Node, Plugin, Tensor, Value, Variable
from graftwork.commands import (
    cast,
    check,
    compare,
    compress,
    convert,
    decompress,
    diff,
    draw,
    engine_build,
    engine_extract,
    extract,
    fold,
    freeze,
    insert,
    inspect,
    load,
    operators,
    partition,
    plugin_list,
    plugin_match,
    plugin_replace,
    prune,
    reconstruct,
    run,
    sanitize,
    sparsity,
    strip,
)
from graftwork.errors import (
    CheckFailedError,
    GraftworkError,
    GraftworkWarning,
    InvalidArgumentError,
    InvalidInputError,
    IoError,
    LimitExceededError,
    NotFoundError,
    UnsupportedError,
)
from graftwork.model import Model
from graftwork.network import Network
from graftwork.patterns import Pattern
from graftwork.pretrained import from_pretrained
from graftwork.report import Report
from graftwork.state_dicts import (
    compress_state_dict,
    decompress_state_dict,
    iter_tensors,
    load_config,
    load_state_dict,
)

__version__: str = _core.version
__all__ = [
    "CheckFailedError",
    "GraftworkError",
    "GraftworkWarning",
    "Graph",
    "InvalidArgumentError",
    "InvalidInputError",
    "IoError",
    "Layer",
    "LimitExceededError",
    "Match",
    "Model",
    "Network",
    "Node",
    "NotFoundError",
    "Pattern",
    "Plugin",
    "Report",
    "Tensor",
    "UnsupportedError",
    "Value",
    "Variable",
    "cast",
    "check",
    "compare",
    "compress",
    "compress_state_dict",
    "convert",
    "decompress",
    "decompress_state_dict",
    "diff",
    "draw",
    "engine_build",
    "engine_extract",
    "extract",
    "fold",
    "freeze",
    "from_pretrained",
    "insert",
    "inspect",
    "iter_tensors",
    "layers",
    "load",
    "load_config",
    "load_state_dict",
    "operators",
    "partition",
    "plugin_list",
    "plugin_match",
    "plugin_replace",
    "prune",
    "reconstruct",
    "run",
    "sanitize",
    "sparsity",
    "strip",
]

graftwork_launcher.point_at_runtimes()
