"""Compressed checkpoints as models of transformers or diffusers."""

from __future__ import annotations

import os
import tempfile
import warnings
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from graftwork import commands
from graftwork._types import StrPath
from graftwork.errors import GraftworkWarning, InvalidArgumentError


def from_pretrained(cls: Any, folder: StrPath, *, dequantize: bool = False, **options: Any) -> Any:
    """`cls.from_pretrained(folder, **options)`, for a folder in any sparse format or none.

    The dense checkpoint passes through a temporary folder, under `TMPDIR`. So the class's own
    loader renames, fuses, ties and places the weights, exactly as it would have before compression.
    With `dequantize`, a quantized folder is made dense on that way too.
    """
    source = Path(folder, options.pop("subfolder", None) or "")
    if source.is_file():
        raise InvalidArgumentError(f"{source}: is a file; name its folder, or use load_state_dict")
    stored = commands.inspect(source)
    if not (dequantize or stored.compressed or stored.declared_format):
        return cls.from_pretrained(os.fspath(source), **options)

    with ExitStack() as cleanup:
        dense = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="graftwork-")), "dense"
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", GraftworkWarning)  # They are about the other files.
            (commands.dequantize if dequantize else commands.decompress)(source, dense)
        loaded = cls.from_pretrained(os.fspath(dense), **options)
        model = loaded[0] if isinstance(loaded, tuple) else loaded  # With output_loading_info.
        _record_origin(model, os.fspath(source))
        if "disk" in (getattr(model, "hf_device_map", None) or {}).values():
            weakref.finalize(model, cleanup.pop_all().close)  # Those weights stay in the files.
    return loaded


def _record_origin(model: Any, folder: str) -> None:
    """Adapters and pipelines find the base model and the tokenizer by this."""
    if hasattr(model, "register_to_config"):
        model.register_to_config(_name_or_path=folder)
    elif hasattr(model, "name_or_path"):
        model.name_or_path = model.config.name_or_path = folder
