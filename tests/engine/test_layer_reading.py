import json

import numpy as np
import pytest

from eo_dl_plugin.engine.vectors.layer import read_layer
from eo_dl_plugin.tools import InputError


def with_nulls(folder, values):
    """The fields of a feature with these values, and of one with none."""
    shape = {"type": "Point", "coordinates": [0, 0]}
    features = [{"type": "Feature", "properties": each, "geometry": shape} for each in (values, {})]
    path = folder / "a.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return read_layer(str(path)).fields


@pytest.mark.parametrize(
    ("text", "crs"),
    [
        ("id,X,Y\n007,1.5,2\n", None),
        ("id;lat;lon\n007;2;1,5\n", "EPSG:4326"),
        ('id,WKT\n007,"POINT (1.5 2)"\n', None),
    ],
)
def test_points_in_a_csv_file(tmp_path, text, crs):
    (tmp_path / "a.csv").write_text(text)
    layer = read_layer(str(tmp_path / "a.csv"))
    assert (layer.geometry[0].wkt, layer.crs) == ("POINT (1.5 2)", crs)
    assert layer.fields["id"].tolist() == ["007"]


def test_a_csv_file_with_no_coordinates_is_explained(tmp_path):
    (tmp_path / "a.csv").write_text("name,kind\na,b\n")
    with pytest.raises(InputError, match="x and y"):
        read_layer(str(tmp_path / "a.csv"))


def test_times_keep_their_zone(tmp_path):
    times = {
        "zoned": "2024-03-01T10:00:00+05:45",
        "plain": "2024-03-01T10:00:00",
        "day": "2024-03-01",
    }
    fields = with_nulls(tmp_path, times)
    assert fields["zoned"].tolist() == [times["zoned"], None]
    for name in ("plain", "day"):
        assert fields[name][0] == np.datetime64(times[name])
        assert np.isnat(fields[name][1])


def test_long_ids_and_lists_survive(tmp_path):
    fields = with_nulls(tmp_path, {"cell": 2**60 + 1, "tags": ["a", "é"]})
    assert fields["cell"].tolist() == [2**60 + 1, None]
    assert fields["tags"].tolist() == ['["a", "é"]', None]


def test_the_shapes_of_a_csv_file_are_not_also_a_field(tmp_path):
    (tmp_path / "a.csv").write_text('WKT,name\n"POINT (1 2)",a\n')
    layer = read_layer(str(tmp_path / "a.csv"))
    assert (layer.geometry[0].wkt, list(layer.fields)) == ("POINT (1 2)", ["name"])
