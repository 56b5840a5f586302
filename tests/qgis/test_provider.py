import configparser
import tomllib
from pathlib import Path

import pytest
from qgis.core import Qgis, QgsApplication, QgsProcessingException
from qgis_fixtures import ROOT, run

from eo_dl_plugin.tools import TOOLS
from eo_dl_plugin.tools.parameters import Output

FLAGS = Qgis.ProcessingParameterFlag


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_every_declaration_is_an_algorithm(tool):
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"eodl:{tool.id()}")
    assert algorithm.displayName() == tool.title
    assert Path(algorithm.svgIconPath()).exists() and tool.tags
    assert "<model>" not in algorithm.shortHelpString()
    outputs = {result.name for result in tool.results}
    for field, declared in tool.parameters().items():
        definition = algorithm.parameterDefinition(field.upper())
        assert definition.description() == declared.label
        assert bool(definition.flags() & FLAGS.Optional) >= declared.optional
        if not declared.required:
            assert definition.checkValueIsAcceptable(None)
        assert bool(definition.flags() & FLAGS.Advanced) == declared.advanced
        assert definition.isDestination() == isinstance(declared, Output)
        if declared.default is not None:
            assert definition.checkValueIsAcceptable(definition.defaultValue())
        if isinstance(declared, Output):
            outputs.add(field.upper())
            html = declared.extensions[0] == "html"
            assert (algorithm.outputDefinition(field.upper()).type() == "outputHtml") == html
    assert {output.name() for output in algorithm.outputDefinitions()} == outputs


def test_the_plugin_and_the_wheel_have_one_version():
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert metadata["general"]["version"] == project["version"]


def test_bad_input_is_a_short_message(segment, models):
    with pytest.raises(QgsProcessingException, match="detect") as caught:
        run("segment", **segment | {"model": models["detect"]})
    assert "Traceback" not in str(caught.value)


def test_a_missing_image_is_named(segment):
    with pytest.raises(QgsProcessingException, match="INPUT is missing"):
        run("segment", **segment | {"input": None})


def test_setup_reports_devices_and_versions():
    results = run("setup")
    assert "CPU through ONNX Runtime: fp32" in results["DEVICES"]
    assert any(line.startswith("rasterio ") for line in results["VERSIONS"])
