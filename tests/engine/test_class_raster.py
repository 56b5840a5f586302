import os

import numpy as np
import pytest
import rasterio
from imagery_fixtures import ORIGIN, write_raster

from eo_dl_plugin.engine.classes import MapClass
from eo_dl_plugin.engine.imagery.class_raster import open_classes
from eo_dl_plugin.engine.imagery.grid import Grid
from eo_dl_plugin.engine.imagery.raster_writer import RasterWriter
from eo_dl_plugin.engine.job import Job
from eo_dl_plugin.tools import InputError

CLASSES = [MapClass(3, "forêt", "#102030"), MapClass(300, "water", "#0000ff")]


@pytest.fixture
def job(feedback):
    with Job(feedback) as job:
        yield job


@pytest.mark.parametrize(("name", "sidecar"), [("a.tif", True), ("a.tif", False), ("a.img", True)])
def test_our_own_legend_is_read_back(tmp_path, feedback, job, name, sidecar):
    path, grid = str(tmp_path / name), Grid(2, 1, ORIGIN, None)
    with Job(feedback) as first, RasterWriter.of_classes(first, path, grid, CLASSES) as writer:
        writer.write(grid.window, np.array([[300, 3]]), np.array([[True, False]]))
    if not sidecar:
        os.remove(f"{path}.aux.xml")
    raster = open_classes(path, job)
    ids, valid = raster.read(grid.window)
    assert raster.names == {3: "forêt", 300: "water"}
    assert raster.classes == CLASSES or name == "a.img"  # which has no 16-bit palette
    assert ids[valid].tolist() == [300]


def test_a_foreign_attribute_table_gives_names(tmp_path, job):
    path = write_raster(tmp_path / "a.tif", np.array([[11, 42]], "uint8"))
    (tmp_path / "a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><GDALRasterAttributeTable>'
        '<FieldDefn index="0"><Name>Value</Name><Type>0</Type><Usage>5</Usage></FieldDefn>'
        '<FieldDefn index="1"><Name>Cover</Name><Type>2</Type><Usage>0</Usage></FieldDefn>'
        '<Row index="0"><F>11</F><F>Open Water</F></Row>'
        "</GDALRasterAttributeTable></PAMRasterBand></PAMDataset>"
    )
    raster = open_classes(path, job)
    assert [raster.describe(value).name for value in (11, 42)] == ["Open Water", "class 42"]


def test_without_names_the_classes_are_the_values_found(tmp_path, job):
    path = write_raster(tmp_path / "a.tif", np.array([[9, 7, 7, 1]], "uint8"), nodata=9)
    with rasterio.open(path, "r+") as dataset:
        dataset.write_colormap(1, {7: (1, 2, 3, 255)})
    classes = open_classes(path, job).classes
    assert [item.id for item in classes] == [1, 7]
    assert classes[1].color == "#010203"


def test_whole_floats_are_classes(tmp_path, job):
    path = write_raster(tmp_path / "a.tif", np.array([[2, np.nan, -5]], "float32"))
    assert [item.id for item in open_classes(path, job).classes] == [-5, 2]


@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 60, 60), "uint8"), ((60, 60), "uint16"), ((4, 4), "float32")]
)
def test_imagery_is_refused(tmp_path, job, shape, dtype):
    picture = np.random.default_rng(0).uniform(0, 255, shape).astype(dtype)
    with pytest.raises(InputError, match="not a class map"):
        open_classes(write_raster(tmp_path / "a.tif", picture), job)
