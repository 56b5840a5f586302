"""What reading layers and reading datasets share: the bands, units and scale of the new model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from rasterio.windows import Window

from ....tools.training import Trainer
from ...imagery.filling import flat_gaps, mirror_gaps
from ...imagery.frame import Frame
from ...imagery.image import Image
from ...imagery.source import Pixels, Source
from ...job import Job
from ...models.card import Card
from ..imagery_card import with_bands_of
from .catalogue import Catalogue
from .plates import NODATA, Plates
from .things import Things


@dataclass
class Intake:
    """``card`` starts as the base model's if there is one, and else as the imagery suggests."""

    tool: Trainer
    job: Job
    card: Card
    plates: Plates
    catalogue: Catalogue = field(default_factory=Catalogue)
    images: int = 0
    #: How many separate shapes or regions were labelled.
    regions: int = 0

    def suit(self, sources: Sequence[Source], stated: float | None = None) -> None:
        """Choose from a sample of the imagery. ``stated`` is a dataset's word on its pixel size."""
        frames = [frame for frame in map(Frame, sources) if frame.ground.known]
        sizes = sorted(min(frame.source_pixel) for frame in frames)
        own = float(f"{sizes[len(sizes) // 2]:.4g}") if sizes else stated
        # Imagery that cannot be resampled has its own pixel size, whatever the base model's was.
        usual = (self.card.resolution or own) if sizes else (own or self.card.resolution)
        self.card = replace(self.card, resolution=self.tool.resolution or usual)
        if not self.card.bands:
            self.card = with_bands_of(self.card, sources, self.tool.bands)

    def open(self, source: Source) -> Image:
        """The next image, as the model will see it."""
        frame = Frame(source, self.card.resolution)
        image = Image(frame, self.card, self.tool.bands)
        if not self.images:
            self.job.log(frame.describe())
            image.report(self.job)
        self.images += 1
        return image

    def add(
        self,
        image: Image,
        window: Window,
        pixels: Pixels,
        ground: np.ndarray,
        things: Things | None = None,
        held_out: bool = False,
    ) -> None:
        """Gaps are filled as they will be when the model is run."""
        whole = pixels.valid.all()
        ground = ground if whole else np.where(pixels.valid, ground, NODATA)
        if not (ground >= 0).any():
            return
        if things is None or whole:
            data = mirror_gaps(pixels)
        else:
            usual = np.array([band[pixels.valid].mean() for band in pixels.data])
            data = flat_gaps(pixels, pixels.valid.shape, usual)
        grid = image.frame.grid.part(window)
        self.plates.add(self.images, grid, held_out, data, ground, things)
