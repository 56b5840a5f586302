"""What a result says about itself: raster tags, and metadata of a GeoPackage's layer."""

from __future__ import annotations

from collections.abc import Mapping

TOOL = "EO_DL_TOOL"
INPUT = "EO_DL_INPUT"
MODEL = "EO_DL_MODEL"
SETTINGS = "EO_DL_SETTINGS"
#: WKT, in the layer's CRS, of the ground that was looked at.
OBSERVED = "EO_DL_OBSERVED"
#: WKT, in longitude and latitude, of the ground that the model learnt from.
TRAINING_GROUND = "EO_DL_TRAINING_GROUND"


def ours(tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that a result made from this one inherits."""
    return {name: text for name, text in tags.items() if name.startswith("EO_DL_")}
