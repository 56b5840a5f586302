import pytest
from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingModelAlgorithm
from qgis.gui import QgsProcessingModelerParameterWidget
from qgis.PyQt import sip
from qgis.PyQt.QtWidgets import QDialog
from qgis_fixtures import Source, run

from eo_dl_plugin.qgis_side.picker import Picker


class ModelerParametersDialog(QDialog):
    """Processing tells its dialogs apart by name."""

    def __init__(self):
        super().__init__()
        self.model, self.childId = QgsProcessingModelAlgorithm(), "step"
        self.context = QgsProcessingContext()


@pytest.fixture
def wrapper_for():
    from processing.gui.wrappers import WidgetWrapperFactory

    made = []

    def make(tool, name, dialog):
        algorithm = QgsApplication.processingRegistry().algorithmById(f"eodl:{tool}")
        wrapper = WidgetWrapperFactory.create_wrapper(algorithm.parameterDefinition(name), dialog)
        made.extend([wrapper, dialog])
        return wrapper

    yield make
    # A widget that outlives the application crashes it.
    for each in made:
        if hasattr(each, "widget"):
            sip.delete(each.widget)
            sip.delete(each.label)
        sip.delete(each)


def test_it_lists_the_ready_models_that_suit_the_tool(wrapper_for, models):
    wrapper = wrapper_for("segment", "MODEL", QDialog())
    box, note = wrapper.widget.box, wrapper.widget.note
    assert [box.itemData(n) for n in range(box.count())] == ["buildings", "landcover"]
    assert box.currentText().startswith("buildings: building footprints")
    assert wrapper.parameterValue() == "buildings"
    assert "Made for pixels of 0.15 m" in note.text()
    wrapper.setParameterValue(models["segment_1m"], QgsProcessingContext())
    assert wrapper.parameterValue() == models["segment_1m"]
    assert "Classes: red, green, blue" in note.text()


def test_an_optional_model_starts_empty(wrapper_for):
    wrapper = wrapper_for("traindetector", "BASE_MODEL", QDialog())
    assert not wrapper.parameterValue()
    wrapper.setParameterValue("trees", QgsProcessingContext())
    assert wrapper.parameterValue() == "trees"


def test_the_modelers_own_box_holds_a_picker(wrapper_for):
    box = wrapper_for("detect", "MODEL", ModelerParametersDialog())
    assert isinstance(box, QgsProcessingModelerParameterWidget)
    box.setWidgetValue(Source.fromStaticValue("ships"))
    picker = box.findChild(Picker)
    assert picker.value == "ships"
    picker.choose("trees")
    assert box.value().staticValue() == "trees"


def test_models_that_were_made_or_used_come_first(wrapper_for, segment, models, tmp_path):
    run("segment", **segment)
    run(
        "cluster",
        input=segment["input"],
        output_model=tmp_path / "a.onnx",
        output=tmp_path / "a.tif",
    )
    box = wrapper_for("segment", "MODEL", QDialog()).widget.box
    listed = [box.itemData(n) for n in range(box.count())]
    assert listed == [str(tmp_path / "a.onnx"), models["segment"], "buildings", "landcover"]
    assert box.itemText(0).startswith("a: your own")
    assert wrapper_for("detect", "MODEL", QDialog()).parameterValue() == "ships"
    (tmp_path / "a.onnx").unlink()
    assert wrapper_for("segment", "MODEL", QDialog()).parameterValue() == models["segment"]


def test_a_chain_in_the_toolbox_has_a_picker(wrapper_for):
    assert wrapper_for("Train and count by zone", "model", QDialog()).parameterValue() == "vehicles"
