"""Runs a declared tool as a job."""

from __future__ import annotations

import errno
import importlib
import math
from collections.abc import Iterator
from typing import Any

from ..tools import Feedback, InputError, Raster, Tool
from ..tools.parameters import FolderOutput, Input, ModelInput, ModelList, Output
from ..tools.ready import model_path
from .imagery.gdal import gdal_settings
from .job import Job

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def run(tool: Tool, feedback: Feedback) -> dict[str, Any]:
    """Call the tool's engine function. Its outputs appear only if all of it succeeds."""
    module, name = tool.function.split(":")
    function = getattr(importlib.import_module(f".{module}", __package__), name)
    outputs = dict(_values(tool, Output))
    folders = dict(_values(tool, FolderOutput))
    files = {name: path for name, path in outputs.items() if name not in folders}
    try:
        with gdal_settings(), Job(feedback, files) as job:
            for _, source in _values(tool, Input):
                job.protect(source)
            results = function(tool, job) or {}
    except OSError as error:
        if error.errno not in _DISK_FAULTS:
            raise
        raise InputError("The disk is full. Free some space, or write elsewhere.") from error
    return outputs | {key: _plain(value) for key, value in results.items()}


def _values(tool: Tool, kind: type) -> Iterator[tuple[str, str]]:
    for name, parameter in tool.parameters().items():
        value = getattr(tool, name)
        if isinstance(parameter, kind) and value is not None:
            for item in value if isinstance(value, list) else [value]:
                if isinstance(parameter, ModelInput | ModelList):
                    item = str(model_path(item))
                yield name.upper(), item.source if isinstance(item, Raster) else item


def _plain(value: Any) -> Any:
    """A result as JSON can hold it: no NumPy scalar, and no NaN."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
