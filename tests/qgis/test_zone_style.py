"""The zones of ``summarize`` load shaded by their figures."""

import numpy as np
import pytest
from qgis.core import QgsProject
from qgis_fixtures import box, color_at, memory_layer, run, write_raster


def summarized(source, target, **options):
    zones = memory_layer([box(left, 0, left + 50, 50) for left in range(0, 200, 50)])
    run("summarize", load=True, input=source, zones=zones, output=target, **options)
    layers = QgsProject.instance().mapLayers().values()
    (layer,) = (each for each in layers if "zone_m2" in each.fields().names())
    none, few, many, unseen = (color_at(layer, x, 25) for x in range(25, 200, 50))
    assert none.lightness() > few.lightness() > many.lightness()
    assert unseen.saturation() < 20 < 255 - unseen.lightness()
    return [rule.label() for rule in layer.renderer().rootRule().children()]


@pytest.mark.parametrize("target", ["TEMPORARY_OUTPUT", "zones.shp"])
def test_objects_shade_zones_by_density(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    objects = memory_layer([box(left, 5, left + 2, 7) for left in (60, 110, 120, 130)])
    labels = summarized(objects, target, observed=memory_layer([box(0, 0, 149, 50)]))
    assert labels == ["0 per km²", "up to 400 per km²", "up to 1,230 per km²", "not observed"]


def test_a_mask_shades_zones_by_the_area_of_its_class(tmp_path):
    mask = np.zeros((1, 50, 149), np.uint8)
    mask[0, :10, 60:70] = mask[0, :30, 110:140] = 255
    labels = summarized(write_raster(tmp_path / "mask.tif", mask), "TEMPORARY_OUTPUT")
    assert labels[1:3] == ["up to 101 m² of class 255", "up to 901 m² of class 255"]
