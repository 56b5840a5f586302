"""What a result says about itself: raster tags, and metadata of a GeoPackage's layer."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePath

from ..tools.values import Raster, RasterLike

TOOL = "EO_DL_TOOL"
INPUT = "EO_DL_INPUT"
MODEL = "EO_DL_MODEL"
SETTINGS = "EO_DL_SETTINGS"
#: WKT, in the layer's CRS, of the ground that was looked at.
OBSERVED = "EO_DL_OBSERVED"
#: WKT, in longitude and latitude, of the ground that the model learnt from.
TRAINING_GROUND = "EO_DL_TRAINING_GROUND"


def made_by(tool_id: str, source: RasterLike) -> dict[str, str]:
    """The input goes in by name alone, as its path or address may be private."""
    return {TOOL: tool_id, INPUT: PurePath(Raster.of(source).source.partition("?")[0]).name}


def ours(tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that a result made from this one inherits."""
    return {name: text for name, text in tags.items() if name.startswith("EO_DL_")}
