"""Esri's model definition, the .emd file. Its inference function is never run."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..card import Fields
from .statement import Statement

_TASKS = {
    "imageclassification": "segment",  # Esri's name for a class at every pixel
    "objectdetection": "detect",
    "instancedetection": "detect",
    "objectclassification": "classify",
    "superresolution": "superresolve",
}
_PICTURE_BANDS = ("red", "green", "blue", "nir")


def read_emd(emd: dict[str, Any], statement: Statement) -> None:
    fields = statement.fields
    fields["task"] = _TASKS.get(str(emd.get("ModelType")).lower())
    fields["architecture"] = emd.get("ModelName")
    if emd.get("ImageHeight") and emd.get("ImageWidth"):
        fields["window"] = [emd["ImageHeight"], emd["ImageWidth"]]
    fields["classes"] = [_map_class(entry) for entry in emd.get("Classes") or ()]
    if emd.get("MetaDataMode") == "MultiLabeled_Tiles":
        fields["multi_label"] = True
    stats = emd.get("NormalizationStats") if emd.get("IsMultispectral", True) else None
    extracted = [int(index) for index in emd.get("ExtractBands") or ()]
    fields["bands"] = _bands(emd.get("Bands") or [], extracted, is_picture=not stats)
    if stats:
        fields |= _stretch(stats, extracted, bool(emd.get("DoNormalize")))
    elif emd.get("DataRange"):
        low, high = map(float, emd["DataRange"])
        fields |= {"values": "8bit", "mean": -low * 255 / (high - low), "std": 255 / (high - low)}
    sizes = [_metres(emd[key]) for key in ("MinCellSize", "MaxCellSize") if emd.get(key)]
    if sizes and all(sizes):
        fields["resolution"] = round(math.sqrt(sizes[0] * sizes[-1]), 6)
    elif sizes:
        statement.notes.append(f"The cell size in {statement.source} is in no known length unit.")


def _map_class(entry: dict[str, Any]) -> Fields:
    color = entry.get("Color")
    hex_color = f"#{bytes(int(part) for part in color[:3]).hex()}" if color else None
    return {"id": entry["Value"], "name": entry.get("Name"), "color": hex_color}


def _bands(names: list[str], extracted: list[int], is_picture: bool) -> list[str]:
    known = names or (_PICTURE_BANDS if is_picture else ())
    return [
        (index < len(known) and known[index]) or f"band {index + 1}"
        for index in extracted or range(len(names))
    ]


def _stretch(stats: dict[str, Any], extracted: list[int], standardised: bool) -> Fields:
    def column(key: str) -> np.ndarray:
        values = np.array(stats[f"{key}_values"], float)
        return values[extracted] if extracted and max(extracted) < len(values) else values

    low, high = column("band_min"), column("band_max")
    mean, std = low, high - low
    if standardised:
        mean, std = low + column("scaled_mean") * std, column("scaled_std") * std
    fields = {"values": "raw", "mean": mean.tolist(), "std": std.tolist()}
    if stats.get("band_mean_values") and stats.get("band_std_values"):
        fields["band_means"] = column("band_mean").tolist()
        fields["band_stds"] = column("band_std").tolist()
    return fields | {"clip": np.column_stack([low, high]).tolist()}


def _metres(cell: dict[str, Any]) -> float:
    """A cell's width in metres, or 0 if its CRS measures no lengths or is unknown."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    reference = cell.get("spatialReference") or {}
    code = reference.get("latestWkid") or reference.get("wkid")
    for name in (reference.get("wkt") or f"EPSG:{code}", f"ESRI:{code}"):
        try:
            crs = CRS(name)
        except CRSError:
            continue
        return float(cell["x"]) * crs.axis_info[0].unit_conversion_factor * crs.is_projected
    return 0
