"""Classes as models, rasters and layers share them."""

from __future__ import annotations

import colorsys
import unicodedata
from dataclasses import dataclass

BACKGROUND = "background"

_USUAL_COLORS = {
    BACKGROUND: "#000000",
    "building": "#e4572e",
    "road": "#6c6f7d",
    "water": "#2f7fd1",
    "vegetation": "#4daf4a",
    "forest": "#1b7837",
    "tree": "#1b7837",
    "land": "#d9b879",
    **dict.fromkeys(("urban", "town", "built", "built up", "developed", "roof"), "#e4572e"),
    **dict.fromkeys(("grass", "grassland", "pasture", "meadow", "herbaceous"), "#a6d96a"),
    **dict.fromkeys(("field", "crop", "cropland", "agriculture", "cultivated"), "#f0d04d"),
    **dict.fromkeys(("bare", "bare soil", "soil", "sand"), "#d9b879"),
    **dict.fromkeys(("shrub", "shrubland", "scrub"), "#8c9a3c"),
    "wetland": "#45b5aa",
}


@dataclass(frozen=True)
class MapClass:
    """``color`` is ``#rrggbb``."""

    id: int
    name: str
    color: str

    @staticmethod
    def named(class_id: int, name: str | None = None) -> MapClass:
        """A class in the colour that its name suggests, or else one that its id picks."""
        name = f"class {class_id}" if name is None else name
        # Steps of the golden ratio keep any number of hues apart.
        red, green, blue = colorsys.hsv_to_rgb((0.53 + class_id * 0.618034) % 1, 0.8, 0.95)
        spread = f"#{int(red * 255):02x}{int(green * 255):02x}{int(blue * 255):02x}"
        key = name_key(name)
        usual = _USUAL_COLORS.get(key) or _USUAL_COLORS.get(key.removesuffix("s"))
        return MapClass(class_id, name, usual or spread)

    @property
    def is_background(self) -> bool:
        return name_key(self.name) == BACKGROUND

    @property
    def rgba(self) -> tuple[int, int, int, int]:
        """The background is transparent, so that the image shows under a map."""
        red, green, blue = bytes.fromhex(self.color[1:7])
        return red, green, blue, 0 if self.is_background else 255


def name_key(name: object) -> str:
    """A class name as it is compared: case, spaces, hyphens and underscores do not count."""
    text = unicodedata.normalize("NFKC", str(name))
    return " ".join(text.replace("_", " ").replace("-", " ").casefold().split())
