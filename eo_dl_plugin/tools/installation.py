"""The tool that looks after the engine."""

from __future__ import annotations

from dataclasses import dataclass

from .parameters import FileInput, Flag
from .tool import Result, Tool, declare


@dataclass
class Setup(Tool):
    """Report the engine's devices and versions. In QGIS, also install, extend or repair it.

    The first run of any tool installs the engine by itself, so you need this one only for the
    extras, for a repair, or on a machine with no network. Extras that are installed stay.
    """

    title = "Set up the engine"
    group = "Set-up"
    function = "installation:report"
    tags = ("install", "repair", "gpu", "cuda", "offline", "versions", "devices")
    results = (
        Result("PYTHON", "The engine's Python", str),
        Result("DEVICES", "Devices", list),
        Result("VERSIONS", "Versions", list),
        Result("EXTRAS", "Extras installed", list),
    )

    gpu: bool = declare(
        Flag("Add NVIDIA GPU support", "Needs a driver for CUDA 13, and no CUDA toolkit.")
    )
    train: bool = declare(
        Flag(
            "Add PyTorch",
            "Needed to train, and to import PyTorch models. It can take several gigabytes.",
        )
    )
    distributed: bool = declare(Flag("Add Dask", "The dask.distributed library.", advanced=True))
    repair: bool = declare(Flag("Repair", "Install everything again from fresh downloads."))
    wheels: str | None = declare(
        FileInput(
            "Folder of wheels",
            "Install from these files, without the network.",
            optional=True,
            advanced=True,
            folder=True,
        )
    )

    #: The flags that name extras, each with the distribution that shows it is installed.
    EXTRAS = (("gpu", "onnxruntime-gpu"), ("train", "torch"), ("distributed", "distributed"))
