"""Everything that a run learns from and is scored on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from rasterio.windows import Window

from ....tools import InputError
from ....tools.training import Trainer
from ...classes import MapClass
from ...imagery.grid import overlap, slices
from ...job import Job
from ...models.card import Card
from .cells import Cells, survey
from .from_datasets import read_datasets
from .from_layers import read_layers
from .holding_out import CHECK, TEST, TRAIN, Places, hold_out
from .intake import Intake
from .measures import with_statistics
from .plates import Plate, Plates

MAX_CLASS_ID = 65_534
_LEAST_LABELS = 5
_LEAST_PIXELS = 500
#: Fewer labels than ``_LEAST_LABELS`` will do if each class covers this many pixels.
_AMPLE_PIXELS = 10_000
_LEAST_PICTURES = 3


@dataclass
class Material:
    """``card`` has the classes, bands, scaling and resolution, and ``parts`` each cell's part."""

    card: Card
    plates: Plates
    cells: Cells
    parts: np.ndarray

    def amounts(self, part: int) -> np.ndarray:
        return self.cells.amounts[self.parts == part].sum(0)

    def plates_of(self, part: int) -> list[Plate]:
        return [self.plates.all[n] for n in np.unique(self.cells.plates[self.parts == part])]

    def cover(self, plate: int, window: Window, part: int, others: bool = False) -> np.ndarray:
        """Which pixels of a plate's window are in cells of a part, or of any of the ``others``."""
        covered, cells = np.zeros((window.height, window.width), bool), self.cells.of_plate(plate)
        for cell in cells[(self.parts[cells] == part) != others]:
            if shared := overlap(self.cells.window(cell), window):
                covered[slices(shared, window)] = True
        return covered


def gather(tool: Trainer, job: Job, start: Card) -> Material:
    """``start`` is the base model's card, or a card that has only the task."""
    intake = Intake(tool, job, start, Plates(job))
    (read_datasets if tool.dataset else read_layers)(intake)
    plates = intake.plates
    classes, plates.kinds = intake.catalogue.settle(
        plates.used, tool.classes, start.classes, start.task
    )
    _check_classes(classes, start.task)
    if start.task == "classify" and tool.classes:
        plates.all = [plate for plate in plates.all if plates.tags(plate) or not plate.tags]
    cells = survey(plates, len(classes))
    own = np.array([not plates.all[number].held_out for number in cells.plates], bool)
    _check_amounts(cells.amounts[own].sum(0), intake.regions, classes, start.task, job)
    places = Places(plates, cells)
    parts = hold_out(plates, cells, places, tool.validation, tool.seed, job)
    ground = places.outline(np.isin(parts, (TRAIN, CHECK)), start.training_ground)
    card = replace(intake.card, classes=tuple(classes), training_ground=ground)
    material = Material(card, plates, cells, parts)
    material.card = with_statistics(card, plates, material.plates_of(TRAIN))
    shares = [f"{np.mean(parts == part):.0%}" for part in (TRAIN, CHECK, TEST)]
    job.log(
        f"Classes: {', '.join(item.name for item in classes)[:400]}. Of the labelled ground, "
        "{} teaches, {} chooses the best model and {} scores it.".format(*shares)
    )
    return material


def _check_classes(classes: list[MapClass], task: str) -> None:
    if not classes:
        raise InputError(
            "No label lies on valid pixels. Check the labels, the image's nodata and CLASSES."
        )
    if len(classes) == 1 and task != "detect":
        remedy = "Label a second class"
        if task == "segment":
            remedy += ", or give an AREA that also holds background"
        raise InputError(f"The labels have one class only, {classes[0].name}. {remedy}.")
    if strays := [item.id for item in classes if not 0 <= item.id <= MAX_CLASS_ID]:
        raise InputError(
            f"A model cannot have the class {strays[0]}. Number the classes from 0 to "
            f"{MAX_CLASS_ID:,}, or give them names."
        )


def _check_amounts(
    amounts: np.ndarray, regions: int, classes: list[MapClass], task: str, job: Job
) -> None:
    second = np.sort(amounts)[-2:][0]
    if task == "detect" and amounts.sum() < _LEAST_LABELS:
        have, need = f"{amounts.sum():.0f} objects", f"{_LEAST_LABELS}, and better 30"
    elif task == "classify" and (second < _LEAST_PICTURES or regions < 2 * _LEAST_PICTURES):
        have = f"{min(second, regions // 2):.0f} examples of the second class"
        need = f"{_LEAST_PICTURES} of each, and better 30"
    elif task == "segment" and amounts.sum() < _LEAST_PIXELS:
        have, need = f"{amounts.sum():.0f} pixels", f"{_LEAST_PIXELS}: polygons, or give WIDTH"
    elif task == "segment" and regions < _LEAST_LABELS and second < _AMPLE_PIXELS:
        have, need = f"{regions} small shapes", f"{_LEAST_LABELS}, and better 30"
    else:
        if absent := [item.name for item, held in zip(classes, amounts, strict=True) if not held]:
            job.warn(f"Only the validation part has {', '.join(absent[:8])}, so none is learnt.")
        return
    raise InputError(f"There are too few labels to train on: {have}. Label at least {need}.")
