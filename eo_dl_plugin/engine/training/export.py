"""The ``exportchips`` tool."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

from rasterio.windows import Window

from ...tools import InputError
from ...tools.data import ExportChips
from ..imagery.frame import Frame
from ..job import Job
from ..preparation.sources import open_source
from .chip_files import ImageFiles
from .chips import ChipReader
from .formats import FORMATS, PARTS, Format, Objects
from .labelled_ground import LabelledGround, usual_margin
from .labels import LabelLayer, Labels
from .split import Split, split_by_blocks

MAX_CHIPS = 1_000_000


def export_chips(tool: ExportChips, job: Job) -> dict[str, Any]:
    source = open_source(tool.input, job)
    root = job.stage_folder(tool.output)
    # Pixels are made square, so that a box in a chip is a rectangle on the ground.
    frame = Frame(source, tool.resolution or min(Frame(source).source_pixel))
    job.log(frame.describe())
    pixel = frame.ground.pixel_size(frame.grid)[0]
    task = "detect" if issubclass(FORMATS[tool.format], Objects) else "segment"
    labels = LabelLayer(tool.labels, tool.class_field, job).on(frame.grid, tool.width, task)
    cover = tool.format == "folders" or (tool.format == "masks" and len(set(labels.kinds)) > 1)
    margin = None if tool.area else usual_margin(tool.margin, pixel, cover, job)
    ground = LabelledGround(labels, frame.grid, tool.area, margin)
    images = ImageFiles(source, tool.bands, tool.png, job)
    reader = ChipReader(frame, images.indexes, labels, ground)
    dataset = FORMATS[tool.format](root, reader, images)

    lattice = _windows(ground, tool.size, tool.size)
    stride = max(round(tool.size * (1 - tool.overlap)), 1)
    shifted = _windows(ground, tool.size, stride) if stride < tool.size else []
    source.prepare(job, tool.size, 2 * len(lattice) * tool.size**2)
    cells = _survey(lattice, reader, dataset, job)
    split = split_by_blocks(cells, tool.validation)
    _report_split(split, cells, labels, tool, job)
    windows = [*cells, *(w for w in shifted if w not in cells and not split.touches_validation(w))]
    counts: Counter[str] = Counter()
    for window in job.track("Writing chips", windows, len(windows)):
        chip, part = reader.read(window), PARTS[split.touches_validation(window)]
        if window in cells or dataset.contents(chip) is not None:
            dataset.add(part, f"r{window.row_off:06}_c{window.col_off:06}", chip)
            counts[part] += 1
    dataset.finish()
    description = {
        "format": tool.format,
        "classes": [asdict(item) for item in dataset.classes],
        "bands": images.names,
        "size": tool.size,
        "resolution": pixel if frame.ground.known else None,
        "stretch": images.stretch,
        **dataset.notes,
    }
    (root / "dataset.json").write_text(json.dumps(description, indent=1), encoding="utf-8")
    names = [item.name for item in dataset.classes]
    return {"TRAIN": counts["train"], "VAL": counts["val"], "CLASSES": names}


def _windows(ground: LabelledGround, size: int, stride: int) -> list[Window]:
    windows = []
    for window in ground.windows(size, stride):
        windows.append(window)
        if len(windows) > MAX_CHIPS:
            raise InputError(
                f"That would be over {MAX_CHIPS:,} chips. Use a smaller AREA or a larger SIZE."
            )
    return windows


def _survey(
    windows: list[Window], reader: ChipReader, dataset: Format, job: Job
) -> dict[Window, Counter[int]]:
    """What each window truly holds, so that the split is not misled by labels over nodata."""
    cells = {
        window: contents
        for window in job.track("Reading labels", windows, len(windows))
        if (contents := dataset.contents(reader.read(window))) is not None
    }
    if not any(kind > 0 for contents in cells.values() for kind in contents):
        raise InputError(
            "No chip holds a label. The labels may lie over nodata or be smaller than a pixel. "
            "For class folders, try a smaller SIZE."
        )
    return cells


def _report_split(
    split: Split, cells: dict[Window, Counter[int]], labels: Labels, tool: ExportChips, job: Job
) -> None:
    seen: tuple[set[int], set[int]] = (set(), set())
    for window, contents in cells.items():
        seen[split.touches_validation(window)].update(contents)
    kinds = range(1, len(labels.classes))
    if unseen := [labels.classes[kind].name for kind in kinds if kind not in seen[0]]:
        job.warn(f"No chip holds: {', '.join(unseen[:8])}.")
    if tool.validation and not split.blocks:
        job.warn("There is too little ground for validation. Label more, or use a smaller SIZE.")
    elif tool.validation and (lacking := sorted(seen[0] - seen[1] - {0})):
        names = ", ".join(labels.classes[kind].name for kind in lacking[:8])
        job.warn(f"Validation has no {names}. Label them in more places.")
