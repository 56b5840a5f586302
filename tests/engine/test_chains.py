"""What one tool knows reaches the tools after it."""

import numpy as np
import shapely
from imagery_fixtures import ORIGIN, write_features, write_raster
from model_fixtures import brightest_band

from eo_dl_plugin.engine.imagery.grid import apply_affine
from eo_dl_plugin.tools import Aggregate, AssessObjects, Change, Regularize, Segment, Stack


def test_cleaned_footprints_still_know_what_was_observed_and_trained_on(tmp_path):
    picture = np.zeros((3, 100, 200), np.uint8)
    picture[0, :, :96], picture[1, 10:30, 10:40] = 40, 200
    model = brightest_band(
        tmp_path / "m.onnx",
        classes=["background", "roof", "pool"],
        training_ground=shapely.box(14, 45, 16, 46).wkt,
    )
    image = write_raster(tmp_path / "a.tif", picture, nodata=0)
    roofs, merged, squared = (tmp_path / f"{name}.gpkg" for name in ("roofs", "merged", "squared"))
    Segment(image, model, output=tmp_path / "map.tif", output_polygons=roofs).run()
    Aggregate(roofs, output=merged).run()
    Regularize(merged, output=squared).run()

    standing, demolished, in_nodata, off_image = (
        shapely.box(x, 10, x + 30, 30) for x in (10, 55, 130, 400)
    )
    shapes = apply_affine(ORIGIN, np.array([standing, demolished, in_nodata, off_image]))
    register = write_features(tmp_path / "register.gpkg", shapes)
    changes = Change(register, squared, output=tmp_path / "changes.gpkg").run()
    assert [changes[name] for name in ("KEPT", "GONE", "NOT_OBSERVED")] == [1, 1, 2]
    scores = AssessObjects(squared, register).run()
    assert (scores["RECALL"], scores["TRAINING_SHARE"]) == (0.5, 1)


def test_a_stack_is_not_read_back_into_the_folder_that_it_came_from(tmp_path):
    (folder := tmp_path / "tiles").mkdir()
    write_raster(folder / "tile.tif", np.full((3, 20, 20), 9, np.uint8))
    for _ in range(2):
        Stack(folder, bands="3,2,1", output=folder / "a.tif").run()
    model = brightest_band(tmp_path / "m.onnx")
    assert Segment(folder, model, output=tmp_path / "map.tif").run()["SKIPPED"] == []
