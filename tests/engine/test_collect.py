import os
import shutil
import sqlite3

import pytest
import rasterio.shutil
import shapely
from affine import Affine
from answer_fixtures import box, columns
from imagery_fixtures import ORIGIN, write_features, write_raster
from model_fixtures import blob_detector, brightest_band, mean_color
from scene_fixtures import painted, patchwork, rectangle

from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import Collect, Detect, Feedback, InputError, Summarize


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def run(folder, tmp_path):
    model = blob_detector(tmp_path / "cars.onnx")
    return lambda feedback=None: Collect(folder, model, output=tmp_path / "all.gpkg").run(feedback)


def cars(path, count, east=0, **place):
    picture = painted(100, 100, [rectangle(15 + 25 * n, 50, 16, 8) for n in range(count)])
    return write_raster(
        path, picture, **{"transform": ORIGIN @ Affine.translation(east, 0)} | place
    )


def test_reruns_add_only_new_images_and_keep_every_row(folder, run, tmp_path):
    cars(folder / "a.tif", 2), cars(folder / "none.tif", 0, 100)
    output = run()["OUTPUT"]
    before = os.stat(output).st_mtime_ns
    assert (run()["IMAGES"], os.stat(output).st_mtime_ns) == ([], before)
    with sqlite3.connect(output) as package:
        package.execute('ALTER TABLE "all" ADD COLUMN note TEXT')
        package.execute('DELETE FROM "all" WHERE fid = 1')
    rasterio.shutil.copy(folder / "a.tif", folder / "again.tif", compress="lzw", tiled=True)
    (folder / "none.tif").unlink()
    cars(folder / "b.tif", 3)  # The same ground on another day.
    assert run()["COUNT"] == 3
    cars(folder / "b.tif", 1)  # A camera that uses its names again.
    assert run()["COUNT"] == 1
    assert run()["COUNT"] == 0
    assert columns(output)["image"] == ["a.tif", *["b.tif"] * 4]
    assert read_layer(output).ids.tolist() == [2, 3, 4, 5, 6]
    zones = write_features(tmp_path / "zones.gpkg", [box(x, 0, 100, 100) for x in (0, 100, 200)])
    Summarize(output, zones, output=tmp_path / "counts.gpkg").run()
    assert columns(tmp_path / "counts.gpkg")["count"] == [5, 0, None]


def test_another_crs_is_brought_to_the_layers(folder, run):
    cars(folder / "a.tif", 1)
    run()
    corner = reproject(shapely.Point(500_000, 5_000_000), "EPSG:32633", "EPSG:32632")
    cars(folder / "b.tif", 1, crs="EPSG:32632", transform=Affine(1, 0, corner.x, 0, -1, corner.y))
    cars(folder / "c.png", 1, crs=None, transform=None)
    results = run()
    first, second = shapely.centroid(read_layer(results["OUTPUT"]).geometry)
    assert first.distance(second) < 5 and results["SKIPPED"] == [str(folder / "c.png")]


def test_a_file_that_is_still_being_copied_waits_for_the_next_run(folder, run, tmp_path):
    cars(folder / "a.tif", 1)
    whole = cars(tmp_path / "b.tif", 2, 100)
    os.truncate(shutil.copy(whole, folder), 20_000)
    assert (run()["COUNT"], len(run()["SKIPPED"])) == (1, 1)
    shutil.copy(whole, folder)
    assert run()["COUNT"] == 2


def test_two_runs_at_once_add_nothing_twice(folder, run):
    class Overtaken(Feedback):
        def progress(self, *_):
            run()

    cars(folder / "a.tif", 2)
    with pytest.raises(InputError, match="Another run"):
        run(Overtaken())
    assert len(read_layer(run()["OUTPUT"])) == 2


def test_a_layer_of_another_tool_is_left_alone(folder, run, tmp_path):
    Detect(cars(folder / "a.tif", 2), tmp_path / "cars.onnx", output=tmp_path / "all.gpkg").run()
    with pytest.raises(InputError, match="Name a new layer"):
        run()


@pytest.mark.parametrize("make", [brightest_band, mean_color])
def test_segmenters_and_classifiers_collect_too(folder, tmp_path, make):
    write_raster(folder / "a.tif", patchwork(64, 64, 32)[0])
    tool = Collect(folder, make(tmp_path / "m.onnx"), output=f"{tmp_path}/a.gpkg|layername=cover")
    assert tool.run()["COUNT"] == len(read_layer(tool.output)) > 0
    assert tool.run()["COUNT"] == 0
