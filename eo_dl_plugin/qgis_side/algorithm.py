"""One Processing algorithm for each declared tool."""

from __future__ import annotations

import html
import re
import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingUtils,
)
from qgis.PyQt.QtGui import QIcon

from ..tools import InputError, Tool
from ..tools.installation import Setup
from ..tools.parameters import Output
from . import ROOT, known_models
from .client import Engine
from .definitions import define
from .destinations import destination_for
from .inputs import Inputs
from .installer import Installer
from .reporter import Reporter
from .run import Run

ICON = str(ROOT / "resources" / "icon.svg")


class ToolAlgorithm(QgsProcessingAlgorithm):
    def __init__(self, tool: type[Tool]) -> None:
        super().__init__()
        self.tool = tool

    def createInstance(self) -> ToolAlgorithm:
        return type(self)(self.tool)

    def name(self) -> str:
        return self.tool.id()

    def displayName(self) -> str:
        return self.tool.title

    def group(self) -> str:
        return self.tool.group

    def groupId(self) -> str:
        return re.sub(r"\W", "", self.tool.group.lower())

    def tags(self) -> list[str]:
        return [self.tool.id(), *self.tool.tags]

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def svgIconPath(self) -> str:
        return str(ROOT / "resources" / "icons" / f"{self.groupId()}.svg")

    def shortDescription(self) -> str:
        return self._paragraphs()[0]

    def shortHelpString(self) -> str:
        return "\n".join(self._paragraphs())

    def _paragraphs(self) -> list[str]:
        text = html.escape(self.tool.help(), quote=False)
        return [" ".join(paragraph.split()) for paragraph in text.split("\n\n")]

    def initAlgorithm(self, configuration: Any = None) -> None:
        define(self, self.tool)

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback | None,
    ) -> dict[str, Any]:
        reporter = Reporter(feedback or QgsProcessingFeedback())
        try:
            with tempfile.TemporaryDirectory(dir=QgsProcessingUtils.tempFolder(context)) as folder:
                return self._process(Run(self, parameters, context, reporter, Path(folder)))
        except InputError as error:
            refusal = QgsProcessingException(str(error))
        # Raised out here so that it has no cause, which Processing would print as a traceback.
        raise refusal

    def _process(self, run: Run) -> dict[str, Any]:
        inputs = Inputs(run)
        destinations = [
            destination_for(run, field, parameter, inputs)
            for field, parameter in self.tool.parameters().items()
            if isinstance(parameter, Output)
        ]
        engine = Engine(self._python(inputs.settings, run.reporter), run.reporter)
        files = {each.name: each.file for each in destinations if each.file}
        engine.call("check", outputs=files, inputs=inputs.files())
        values = inputs.hand_over(engine) | {each.name.lower(): each.path for each in destinations}
        results = engine.call("run", tool=self.tool.id(), values=values)
        for destination in destinations:
            destination.deliver(results)
        known_models.remember(self.tool, values, results)
        return results

    def _python(self, settings: dict[str, Any], reporter: Reporter) -> Path:
        return Installer(reporter).python(self.tool.extras)


class SetupAlgorithm(ToolAlgorithm):
    """Does the installing itself, which leaves the engine only the report."""

    def _python(self, settings: dict[str, Any], reporter: Reporter) -> Path:
        extras = [name for name, _ in Setup.EXTRAS if settings.get(name)]
        repair, wheels = settings.pop("repair", False), settings.pop("wheels", None)
        return Installer(reporter).python(extras, repair, wheels)


def algorithm_for(tool: type[Tool]) -> ToolAlgorithm:
    return (SetupAlgorithm if tool is Setup else ToolAlgorithm)(tool)
