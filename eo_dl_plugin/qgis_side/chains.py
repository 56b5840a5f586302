"""The modeler chains that come with the plugin, as algorithms of its provider."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from qgis.core import QgsProcessingModelAlgorithm

from ..tools import TOOLS
from ..tools.parameters import ModelInput
from . import ROOT
from .definitions import show_picker

#: The chains that are whole jobs. The folder's others are examples to open in the modeler.
_JOBS = ("footprints_by_zone", "land_cover_from_examples", "train_and_count", "nightly_folder")


def shipped_chains() -> Iterator[QgsProcessingModelAlgorithm]:
    for name in _JOBS:
        chain = QgsProcessingModelAlgorithm()
        chain.fromFile(str(ROOT / "resources" / "chains" / f"{name}.model3"))
        for step in chain.childAlgorithms().values():
            _offer_pickers(chain, step)
        yield chain


def _offer_pickers(chain: QgsProcessingModelAlgorithm, step: Any) -> None:
    """A saved chain cannot name the picker, whose module goes by the plugin's folder."""
    tool = TOOLS.get(step.algorithmId().removeprefix("eodl:"))
    for name, sources in step.parameterSources().items():
        parameter = tool and tool.parameters().get(name.lower())
        if isinstance(parameter, ModelInput) and sources[0].parameterName():
            show_picker(
                chain.parameterDefinition(sources[0].parameterName()), parameter.tasks, False
            )
