"""The layouts of a dataset folder."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree  # nosec B405  # only writes

import numpy as np
import shapely

from ..classes import MapClass
from .chip_files import ImageFiles, MaskFiles
from .chips import Chip, ChipReader, Seen

PARTS = ("train", "val")


class Format(ABC):
    def __init__(self, root: Path, reader: ChipReader, images: ImageFiles) -> None:
        self._root, self._reader, self._images = root, reader, images
        #: The classes that this format numbers or names, in its order.
        self.classes = reader.labels.classes
        #: What else a reader of the dataset has to know.
        self.notes: dict[str, Any] = {}

    @abstractmethod
    def contents(self, chip: Chip) -> Counter[int] | None:
        """How much of each class a chip teaches, or ``None`` if it is of no use."""

    @abstractmethod
    def add(self, part: str, name: str, chip: Chip) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Write what describes all the chips."""

    def _path(self, relative: str) -> Path:
        path = self._root / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _text(self, relative: str, lines: Iterable[str]) -> None:
        self._path(relative).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    def _image(self, stem: str, chip: Chip, shown: np.ndarray) -> str:
        path = self._path(f"{stem}.{self._images.extension}")
        self._images.write(path, chip, shown)
        return path.name


class Masks(Format):
    def __init__(self, root: Path, reader: ChipReader, images: ImageFiles) -> None:
        super().__init__(root, reader, images)
        self._masks = MaskFiles(self.classes)
        self.notes = {"ignore": self._masks.ignore}

    def contents(self, chip: Chip) -> Counter[int] | None:
        pixels = np.bincount(self._reader.mask(chip)[chip.known])
        return +Counter(dict(enumerate(pixels.tolist()))) or None

    def add(self, part: str, name: str, chip: Chip) -> None:
        self._image(f"{part}/images/{name}", chip, chip.valid)
        path = self._path(f"{part}/labels/{name}.tif")
        self._masks.write(path, chip.grid, self._reader.mask(chip))


class Folders(Format):
    """A chip has a class if labels of that class alone fill half of it, or lie mostly in it."""

    def contents(self, chip: Chip) -> Counter[int] | None:
        kind = self._kind(chip)
        return None if kind is None else Counter([kind])

    def add(self, part: str, name: str, chip: Chip) -> None:
        folder = safe_names(self.classes)[self._kind(chip) or 0]
        self._image(f"{part}/{folder}/{name}", chip, chip.valid)

    def _kind(self, chip: Chip) -> int | None:
        half = chip.valid.size / 2
        if chip.valid.sum() < half:
            return None
        objects = self._reader.objects(chip)
        if not objects:
            return 0 if chip.known.sum() >= 0.9 * chip.valid.sum() else None
        kinds = [seen.kind for seen in objects]
        areas = np.bincount(kinds, [seen.shape.area for seen in objects])
        best = int(areas.argmax())
        held = any(seen.share > 0.5 for seen in objects if seen.kind == best)
        return best if areas[best] >= 0.8 * areas.sum() and (held or areas[best] >= half) else None


class Objects(Format):
    """These formats cannot say "ignore", so ground that is not labelled is blacked out."""

    def __init__(self, root: Path, reader: ChipReader, images: ImageFiles) -> None:
        super().__init__(root, reader, images)
        self.classes = self.classes[1:]

    def contents(self, chip: Chip) -> Counter[int] | None:
        if not chip.known.any():
            return None
        return Counter(seen.kind for seen in self._reader.objects(chip))


class Dota(Objects):
    def add(self, part: str, name: str, chip: Chip) -> None:
        self._image(f"{part}/images/{name}", chip, chip.known)
        names = safe_names(self.classes)
        lines = (
            f"{_numbers(seen.corners, 2)} {names[seen.kind - 1]} {int(seen.share < 0.5)}"
            for seen in self._reader.objects(chip)
        )
        self._text(f"{part}/labelTxt/{name}.txt", lines)


class Yolo(Objects):
    def add(self, part: str, name: str, chip: Chip) -> None:
        self._image(f"images/{part}/{name}", chip, chip.known)
        side = chip.grid.width
        lines = (
            f"{seen.kind - 1} {_numbers((self._box(seen, side) / side).clip(0, 1), 6)}"
            for seen in self._reader.objects(chip)
        )
        self._text(f"labels/{part}/{name}.txt", lines)

    def finish(self) -> None:
        names = json.dumps([item.name for item in self.classes], ensure_ascii=False)
        lines = [f"{part}: images/{part}" for part in PARTS]
        self._text("data.yaml", [*lines, f"channels: {len(self._images.names)}", f"names: {names}"])

    def _box(self, seen: Seen, side: int) -> np.ndarray:
        low, high = np.reshape(seen.shape.bounds, (2, 2))
        return np.append((low + high) / 2, high - low)


class RotatedYolo(Yolo):
    def _box(self, seen: Seen, side: int) -> np.ndarray:
        """Corners must lie in the chip. Moving one would turn the box, so all of it shrinks."""
        centre = shapely.get_coordinates(seen.shape.centroid)[0]
        arms = seen.corners - centre
        room = np.where(arms > 0, side - centre, centre)
        return centre + arms * min((room / np.maximum(np.abs(arms), 1e-9)).min(), 1)


class Coco(Objects):
    def __init__(self, root: Path, reader: ChipReader, images: ImageFiles) -> None:
        super().__init__(root, reader, images)
        self._lists: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, part: str, name: str, chip: Chip) -> None:
        images, objects = self._lists[part, "images"], self._lists[part, "annotations"]
        file, side = self._image(f"{part}/{name}", chip, chip.known), chip.grid.width
        image = {"id": len(images) + 1, "file_name": file, "width": side, "height": side}
        images.append(json.dumps(image))
        for seen in self._reader.objects(chip):
            left, top, right, bottom = seen.shape.bounds
            entry = {
                "id": len(objects) + 1,
                "image_id": len(images),
                "category_id": self.classes[seen.kind - 1].id,
                "bbox": np.round([left, top, right - left, bottom - top], 2).tolist(),
                "area": round(seen.shape.area, 2),
                "segmentation": _rings(seen.shape),
                "iscrowd": 0,
            }
            objects.append(json.dumps(entry))

    def finish(self) -> None:
        categories = json.dumps([{"id": item.id, "name": item.name} for item in self.classes])
        for part in PARTS:
            lists = [
                f'"{key}": [{", ".join(self._lists[part, key])}],'
                for key in ("images", "annotations")
            ]
            lines = ['{"info": {},', *lists, f'"categories": {categories}}}']
            self._text(f"annotations/instances_{part}.json", lines)


class Voc(Objects):
    def __init__(self, root: Path, reader: ChipReader, images: ImageFiles) -> None:
        super().__init__(root, reader, images)
        self._names: dict[str, list[str]] = {part: [] for part in PARTS}

    def add(self, part: str, name: str, chip: Chip) -> None:
        self._names[part].append(name)
        file = self._image(f"JPEGImages/{name}", chip, chip.known)
        root, side = _element(None, "annotation", filename=file), chip.grid.width
        _element(root, "size", width=side, height=side, depth=len(self._images.names))
        for seen in self._reader.objects(chip):
            flags = {"truncated": int(seen.share < 0.99), "difficult": int(seen.share < 0.5)}
            item = _element(root, "object", name=self.classes[seen.kind - 1].name, **flags)
            # VOC counts pixels from 1, and includes both ends.
            left, top, right, bottom = (round(edge) for edge in seen.shape.bounds)
            xmin, ymin = min(left + 1, side), min(top + 1, side)
            xmax, ymax = max(right, xmin), max(bottom, ymin)
            _element(item, "bndbox", xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
        self._text(f"Annotations/{name}.xml", [ElementTree.tostring(root, encoding="unicode")])

    def finish(self) -> None:
        for part, names in self._names.items():
            self._text(f"ImageSets/Main/{part}.txt", names)


FORMATS: dict[str, type[Format]] = {
    "masks": Masks,
    "folders": Folders,
    "dota": Dota,
    "yolo": Yolo,
    "yolo-obb": RotatedYolo,
    "coco": Coco,
    "voc": Voc,
}


def safe_names(classes: list[MapClass]) -> list[str]:
    """One word for each class, fit for a file name or a column."""
    words = [re.sub(r"[^\w-]+", "-", item.name).strip("-")[:60] for item in classes]
    counts = Counter(word.lower() for word in words)
    return [
        word if word and counts[word.lower()] == 1 else f"{word}_{item.id}"
        for word, item in zip(words, classes, strict=True)
    ]


def _numbers(values: np.ndarray, decimals: int) -> str:
    return " ".join(f"{value:.{decimals}f}" for value in values.ravel())


def _rings(shape: shapely.Geometry) -> list[list[float]]:
    """COCO's polygons have no holes, so one with a hole is cut in two through it."""
    rings, parts = [], list(shapely.get_parts(shape))
    while parts:
        part = parts.pop()
        if part.area and part.interiors:
            x = shapely.Polygon(part.interiors[0]).representative_point().x
            left, top, right, bottom = part.bounds
            halves = shapely.box([left - 1, x], top - 1, [x, right + 1], bottom + 1)
            parts.extend(shapely.get_parts(shapely.intersection(part, halves)))
        elif part.area:
            rings.append(shapely.get_coordinates(part)[:-1].round(2).ravel().tolist())
    return rings


def _element(parent: Any, tag: str, **children: object) -> ElementTree.Element:
    element = ElementTree.Element(tag) if parent is None else ElementTree.SubElement(parent, tag)
    for name, value in children.items():
        ElementTree.SubElement(element, name).text = str(value)
    return element
