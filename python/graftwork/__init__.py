"""Graftwork turns a trained model into the one that gets deployed."""

import types
import typing

import graftwork_launcher

from graftwork import _core
from graftwork import layers as layers
from graftwork import options as options
from graftwork import steps as steps
from graftwork._core import Graph as Graph
from graftwork._core import Layer as Layer
from graftwork._core import Match as Match
from graftwork._core import Node as Node
from graftwork._core import Plugin as Plugin
from graftwork._core import Tensor as Tensor
from graftwork._core import Value as Value
from graftwork._core import Variable as Variable
from graftwork.commands import *  # noqa: F403
from graftwork.errors import CheckFailedError as CheckFailedError
from graftwork.errors import GraftworkError as GraftworkError
from graftwork.errors import GraftworkWarning as GraftworkWarning
from graftwork.errors import InvalidArgumentError as InvalidArgumentError
from graftwork.errors import InvalidInputError as InvalidInputError
from graftwork.errors import IoError as IoError
from graftwork.errors import LimitExceededError as LimitExceededError
from graftwork.errors import NotFoundError as NotFoundError
from graftwork.errors import UnsupportedError as UnsupportedError
from graftwork.model import Model as Model
from graftwork.network import Network as Network
from graftwork.patterns import Pattern as Pattern
from graftwork.pretrained import from_pretrained as from_pretrained
from graftwork.report import Report as Report
from graftwork.state_dicts import cast_state_dict as cast_state_dict
from graftwork.state_dicts import compress_state_dict as compress_state_dict
from graftwork.state_dicts import decompress_state_dict as decompress_state_dict
from graftwork.state_dicts import dequantize_state_dict as dequantize_state_dict
from graftwork.state_dicts import iter_tensors as iter_tensors
from graftwork.state_dicts import load_config as load_config
from graftwork.state_dicts import load_state_dict as load_state_dict
from graftwork.state_dicts import merge_state_dict as merge_state_dict
from graftwork.state_dicts import quantize_state_dict as quantize_state_dict

__version__: str = _core.version

if not typing.TYPE_CHECKING:  # A type checker cannot work this list out, and goes by the imports.
    __all__ = ["layers", "steps"] + [
        name
        for name, value in globals().items()
        if not name.startswith("_") and not isinstance(value, types.ModuleType)
    ]

graftwork_launcher.point_at_runtimes()
