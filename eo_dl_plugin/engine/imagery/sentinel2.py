"""What Sentinel-2 products leave unsaid."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

#: Band codes and their common names in STAC.
MEANINGS = {
    "b1": "coastal",
    "b2": "blue",
    "b3": "green",
    "b4": "red",
    "b5": "rededge1",
    "b6": "rededge2",
    "b7": "rededge3",
    "b8": "nir",
    "b8a": "nir08",
    "b9": "nir09",
    "b10": "cirrus",
    "b11": "swir16",
    "b12": "swir22",
}
#: The bands of an unnamed stack, by their number: level 1C, and level 2A, which has no cirrus.
BAND_ORDERS = {13: list(MEANINGS), 12: [code for code in MEANINGS if code != "b10"]}

_FIRST_BASELINE_WITH_OFFSET = 4.0
_OFFSET = 1000.0


def product_offset(dataset: Any) -> float | None:
    """What the product added to every value, or ``None`` if this is not a Sentinel-2 product.

    The dataset may be the product as GDAL opens it, a copy that kept its tags, one of its band
    files, or a VRT of those.
    """
    tags = dataset.tags()
    baseline = tags.get("PROCESSING_BASELINE", "")
    if re.fullmatch(r"\d+\.\d+", baseline):
        return _OFFSET if float(baseline) >= _FIRST_BASELINE_WITH_OFFSET else 0.0
    names = dataset.files[:2] if dataset.driver == "VRT" else [dataset.name]
    for name in names:
        for folder in Path(name).absolute().parents[:5] if name.lower().endswith(".jp2") else ():
            for description in folder.glob("MTD_MSIL*.xml"):
                offset = re.search(rb"_ADD_OFFSET\s[^>]*>\s*(-?\d+)", description.read_bytes())
                return -float(offset[1]) if offset else 0.0
    return None
