"""The aggregate tool, through files."""

import numpy as np
import pytest
import shapely
from imagery_fixtures import UTM, write_features

from eo_dl_plugin.engine.imagery.ground import reproject
from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import Aggregate, InputError


def box(x, y=0):
    return shapely.box(500_000 + x, 5_000_000 + y, 500_010 + x, 5_000_004 + y)


@pytest.fixture
def run(tmp_path, feedback):
    def run(geometry, fields=None, crs=UTM, **options):
        geometry = reproject(np.array(geometry, object), UTM, crs)
        source = write_features(tmp_path / "in.gpkg", geometry, crs, **(fields or {}))
        tool = Aggregate(input=source, output=tmp_path / "out.gpkg", **options)
        return read_layer(tool.run(feedback)["OUTPUT"])

    return run


BOXES = [box(0), box(2), box(4), box(15), box(2, 7)]
FIELDS = {
    "class": ["small car", "Small_car", "ship", "small car", "small car"],
    "score": [0.5, 0.9, 0.7, np.nan, 0.3],
    "note": list("abcde"),
}


def test_groups_keep_their_class_count_and_best_score(run):
    layer = run(BOXES, FIELDS)
    assert " ".join(layer.fields) == "class score count angle length_m width_m area_m2"
    assert layer.fields["count"].tolist() == [2, 1, 1, 1]
    np.testing.assert_equal(layer.fields["score"], [0.9, 0.7, np.nan, 0.3])
    np.testing.assert_allclose(layer.fields["area_m2"], [48, 40, 40, 40], rtol=1e-3)
    together = run(BOXES, FIELDS, across_classes=True, distance=2)
    assert together.fields["count"].tolist() == [4, 1]


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857", "+proj=utm +zone=33 +units=ft"])
def test_the_distance_is_in_ground_metres_in_both_directions(run, crs):
    assert run(BOXES, FIELDS, crs, distance=2.95).fields["count"].tolist() == [2, 1, 1, 1]
    layer = run(BOXES, FIELDS, crs, distance=3.05, method="rectangle")
    assert layer.fields["count"].tolist() == [4, 1]
    np.testing.assert_allclose(layer.fields["area_m2"], [25 * 11, 40], rtol=2e-3)


def test_the_distance_holds_across_a_layer_that_spans_latitudes(tmp_path):
    # A gap of 0.0001 degrees is 11 m at the equator and 4 m at 70 degrees north.
    boxes = [shapely.box(x, y, x + 1e-4, y + 1e-4) for y in (0, 70) for x in (0, 2e-4)]
    source = write_features(tmp_path / "in.gpkg", boxes, "EPSG:4326")
    for distance, count in ((3.7, 4), (3.9, 3), (11, 3), (11.3, 2)):
        tool = Aggregate(input=source, distance=distance, output=tmp_path / "out.fgb")
        assert tool.run()["COUNT"] == count


def test_suppress_keeps_the_best_with_its_fields(run):
    assert run(BOXES, FIELDS, method="suppress").fields["note"].tolist() == list("bcde")
    assert len(run(BOXES, FIELDS, method="suppress", max_overlap=0.7)) == 5


@pytest.mark.parametrize("method", ["union", "hull", "rectangle", "suppress"])
def test_empty_missing_and_invalid_geometry(run, method, feedback):
    assert len(run([], method=method, distance=5)) == 0
    bow_tie = shapely.Polygon(np.array(box(0).exterior.coords)[[0, 2, 1, 3]])
    mixed = shapely.GeometryCollection([box(50), box(90).centroid])
    layer = run([bow_tie, None, shapely.Polygon(), mixed], method=method)
    assert shapely.is_valid(layer.geometry).all()
    assert shapely.area(layer.geometry) == pytest.approx([40 if method[0] in "hr" else 20, 40])
    assert "no area: 2" in feedback.text


def test_refusals(run):
    with pytest.raises(InputError, match="no polygons"):
        run([box(0).centroid])
    with pytest.raises(InputError, match=r"no field 'kind'\. Its fields are: class, score, note"):
        run(BOXES, FIELDS, class_field="kind")
    with pytest.raises(InputError, match="does not hold numbers"):
        run(BOXES, FIELDS, score_field="note")
