"""A source as a network sees it: north-up, at the right ground resolution."""

from __future__ import annotations

from collections.abc import Sequence

from rasterio.windows import Window

from ...tools import InputError
from .grid import Grid
from .ground import Ground
from .source import Pixels, Source
from .turn import Turn

#: Imagery this close to the model's resolution is left as it is.
TOLERANCE = 0.15
#: Past this, imagery holds nothing that the model knows, and the job grows with the square.
MAX_ENLARGEMENT = 16


class Frame:
    """Attributes:
    native: The source's own grid, rescaled if need be. Rasters are written on this.
    grid: ``native`` turned north-up. Windows are planned on this.
    """

    def __init__(self, source: Source, resolution: float | None = None) -> None:
        self.source = source
        self.ground = Ground(source.grid.crs)
        self.source_pixel = self.ground.pixel_size(source.grid)
        self.native = (
            self._rescaled(resolution) if resolution and self.ground.known else source.grid
        )
        self.resampled = self.native != source.grid
        self.turn = Turn.to_north_up(self.native)
        self.grid = self.turn.grid(self.native)

    def _rescaled(self, resolution: float) -> Grid:
        grid, factors = self.source.grid, [size / resolution for size in self.source_pixel]
        if all(abs(factor - 1) <= TOLERANCE for factor in factors):
            return grid
        if max(factors) > MAX_ENLARGEMENT:
            raise InputError(
                f"The image's pixels are {max(self.source_pixel):.3g} m, over {MAX_ENLARGEMENT} "
                f"times the {resolution:g} m that the model needs. Use finer imagery, check the "
                "layer's CRS, or set RESOLUTION."
            )
        return grid.resized(
            max(round(grid.width * factors[0]), 1), max(round(grid.height * factors[1]), 1)
        )

    def read(
        self, window: Window, bands: Sequence[int], shape: tuple[int, int] | None = None
    ) -> Pixels:
        """A window inside ``grid``, blended to ``shape`` if that is given."""
        part = self.turn.undo_window(window, self.grid)
        if self.resampled or shape:
            whole = self.source.grid
            x_scale, y_scale = whole.width / self.native.width, whole.height / self.native.height
            col, row = part.col_off * x_scale, part.row_off * y_scale
            width = min(part.width * x_scale, whole.width - col)
            height = min(part.height * y_scale, whole.height - row)
            rows, cols = shape or (window.height, window.width)
            size = (cols, rows) if self.turn.transpose else (rows, cols)
            pixels = self.source.read_smooth(Window(col, row, width, height), bands, size)
        else:
            pixels = self.source.read(part, bands)
        return Pixels(self.turn.apply(pixels.data), self.turn.apply(pixels.valid))

    def describe(self) -> str:
        size = f"{self.source.grid.width} x {self.source.grid.height} px"
        if not self.ground.known:
            return f"Image: {size} with no CRS, so it is not resampled and sizes are in map units."
        pixel = " x ".join(dict.fromkeys(f"{side:.3g}" for side in self.source_pixel))
        seen = self.ground.pixel_size(self.native)[0]
        change = f"resampled to {seen:.3g} m" if self.resampled else "not resampled"
        return f"Image: {size} of {pixel} m, {change}."
