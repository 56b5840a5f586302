"""Reports what the engine runs on."""

from __future__ import annotations

import importlib.metadata
import platform
import sys
from importlib.util import find_spec
from typing import Any

from ..tools import InputError
from ..tools.installation import Setup
from .cores import core_count
from .job import Job
from .runtimes import RUNTIMES

_LIBRARIES = ("numpy", "onnx", "onnxruntime", "openvino", "pyogrio", "rasterio", "shapely")
_TRAIN_LIBRARIES = ("torch", "torchvision", "timm", "segmentation_models_pytorch", "safetensors")
_GPU_REMEDY = 'Run: pip uninstall onnxruntime, then pip install "onnxruntime-gpu[cuda,cudnn]"'


def report(tool: Setup, job: Job) -> dict[str, Any]:
    """In QGIS the installing has been done by now. Elsewhere the environment is pip's to change."""
    import rasterio

    if tool.repair or tool.wheels:
        raise InputError(
            "REPAIR and WHEELS work on the engine that QGIS installs. In an environment of your "
            "own, use pip's --force-reinstall and --find-links."
        )
    extras = [extra for extra, library in tool.EXTRAS if _version(library)]
    for extra, _ in tool.EXTRAS:
        if getattr(tool, extra) and extra not in extras:
            remedy = _GPU_REMEDY if extra == "gpu" else f'In a clone, run: pip install ".[{extra}]"'
            raise InputError(f"This environment lacks the {extra} extra. {remedy}")
    libraries = [*_LIBRARIES, *(library for _, library in tool.EXTRAS)]
    versions = [f"Python {platform.python_version()}", f"GDAL {rasterio.__gdal_version__}"]
    versions += [f"{name} {version}" for name in libraries if (version := _version(name))]
    devices = [
        f"{runtime.device.upper()} through {runtime.name}: {', '.join(precisions)}"
        for runtime in RUNTIMES
        if (precisions := runtime.precisions())
    ]
    job.log(f"The engine is ready, with {core_count()} cores on {platform.machine()}.")
    return {"PYTHON": sys.executable, "DEVICES": devices, "VERSIONS": versions, "EXTRAS": extras}


def require_torch(purpose: str) -> None:
    if missing := [name for name in _TRAIN_LIBRARIES if not find_spec(name)]:
        raise InputError(
            f"{purpose} needs the train extra ({', '.join(missing)}). Add it with the setup tool "
            'in QGIS, or in a clone with pip install ".[train]".'
        )


def _version(library: str) -> str | None:
    return next((found.version for found in importlib.metadata.distributions(name=library)), None)
