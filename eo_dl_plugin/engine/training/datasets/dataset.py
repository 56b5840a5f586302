"""Finds each image of a dataset, and its labels in whichever format they have."""

from __future__ import annotations

import json
from collections import defaultdict
from functools import partial
from pathlib import Path

from ....tools import InputError
from ...answers.legend import Label
from ...imagery.folder import EXTENSIONS
from ...job import Job
from .coco import is_coco, read_coco
from .description import Description, describes, read_description
from .example import Example, read_bytes, read_text, reading
from .files import is_mask, list_files, pairing_key, part_of
from .labelme import read_flags, read_labelme
from .tables import read_table
from .text import holds_yolo, read_lines
from .voc import read_voc

_LAYOUTS = "masks, DOTA, YOLO, COCO, Pascal VOC, LabelMe, or for a classifier class folders"


class Dataset:
    """With ``pictures``, it is read for a classifier, so folders and tables can give classes."""

    def __init__(self, source: str, job: Job, pictures: bool = False) -> None:
        self._source, self._job = source, job
        self._root, files = list_files(source, job)
        describing = defaultdict(list)
        for path in filter(describes, files):
            describing[path.parent].append(path)
        self._descriptions = {key: read_description(paths) for key, paths in describing.items()}
        files = [path for path in files if not describes(path)]
        rasters = [path for path in files if path.suffix.lower() in EXTENSIONS]
        keys = {self._key(path) for path in rasters if not is_mask(self._relative(path))}
        masks = {
            self._key(path): path
            for path in rasters
            if is_mask(self._relative(path)) and self._key(path) in keys
        }
        paired = set(masks.values())
        self._images = {path: Example(path, False) for path in rasters if path not in paired}
        self._parts = {path: part_of(self._relative(path).parent) for path in self._images}
        self._named = defaultdict(list)
        for path in self._images:
            self._named[path.stem.lower()].append(path)
        self._attach(files, masks, pictures)
        self.examples = self._select()

    def description(self, path: Path) -> Description:
        """That of the nearest folder above a file."""
        above = (self._descriptions.get(folder) for folder in path.parents)
        return next(filter(None, above), Description())

    def _attach(
        self, files: list[Path], masks: dict[tuple[str, ...], Path], pictures: bool
    ) -> None:
        owners = defaultdict(list)
        for path, example in self._images.items():
            owners[self._key(path)].append(example)
            example.mask = masks.get(self._key(path))
        texts = []
        for path in files:
            kind, examples = path.suffix.lower(), owners.get(self._key(path), [])
            if kind == ".txt" and "imagesets" in (name.lower() for name in path.parts):
                self._read_list(path)
            elif kind == ".json" and not examples:
                self._read_coco(path)
            elif kind == ".csv" and pictures:
                self._read_table(path)
            for example in examples:
                if kind == ".txt":
                    example.shapes = partial(read_lines, path, self.description(path).names)
                    texts.append(path)
                elif kind == ".xml":
                    example.shapes = partial(read_voc, path)
                elif kind == ".json":
                    example.shapes = partial(read_labelme, path)
                    example.tags = (pictures and read_flags(path)) or None
        if next((verdict for path in texts if (verdict := holds_yolo(path)) is not None), False):
            self._add_yolo_backgrounds()
        if pictures and not any(example.labelled for example in self._images.values()):
            self._tag_by_folder()

    def _read_coco(self, path: Path) -> None:
        with reading(path, "JSON"):
            document = json.loads(read_bytes(path))
        if not is_coco(document):
            return
        missing = []
        for name, shapes in read_coco(path, document):
            if (image := self._find(name, path)) is None:
                missing.append(name)
                continue
            self._images[image].shapes = shapes
            self._parts[image] = part_of(self._relative(path)) or self._parts[image]
        if missing:
            self._job.warn(f"{len(missing):,} images in {path.name} are missing: {missing[0]} ...")

    def _read_table(self, path: Path) -> None:
        if not (rows := read_table(path)):
            self._job.warn(f"{path.name} is not used: it has no column called class or labels.")
        for name, tags in rows:
            if image := self._find(name, path):
                self._images[image].tags = (*(self._images[image].tags or ()), *tags)
                self._parts[image] = part_of(self._relative(path)) or self._parts[image]

    def _read_list(self, path: Path) -> None:
        if path.stem in ("train", "val", "test"):
            for name in read_text(path).splitlines():
                for image in self._named.get(name.strip().lower(), ()):
                    self._parts[image] = path.stem

    def _find(self, name: str, listed_in: Path) -> Path | None:
        """Of the images with this name, the one whose folders are most like the list's."""
        wanted, part = Path(name), part_of(self._relative(listed_in))
        near = {*wanted.parent.parts, *self._relative(listed_in).parent.parts}

        def likeness(image: Path) -> tuple[int, bool, bool]:
            shared = len(near.intersection(self._relative(image).parent.parts))
            return shared, self._parts[image] == part, image.name == wanted.name

        found = self._named.get(wanted.stem.lower()) or self._named.get(wanted.name.lower(), [])
        return max(found, key=likeness, default=None)

    def _add_yolo_backgrounds(self) -> None:
        """YOLO takes an image with no label file, among others that have one, to be empty."""
        folders = {path.parent for path, example in self._images.items() if example.shapes}
        for path, example in self._images.items():
            if not example.labelled and path.parent in folders:
                example.shapes = lambda width, height: []

    def _tag_by_folder(self) -> None:
        for path, example in self._images.items():
            names = [name for name in self._relative(path).parent.parts if not part_of(Path(name))]
            if names:
                example.tags = (Label.parse(names[-1]),)

    def _select(self) -> list[Example]:
        examples = [example for example in self._images.values() if example.labelled]
        if not examples:
            what = "No labels were found for the images in" if self._images else "No image is in"
            raise InputError(f"{what} {self._source}. It must hold {_LAYOUTS}.")
        parts = {self._parts[example.image] for example in examples}
        own = next((part for part in ("val", "test") if part in parts), None)
        if parts <= {"val", "test"}:
            own = None
        unused = "test" if own == "val" else ""
        examples = [example for example in examples if self._parts[example.image] != unused]
        for example in examples:
            example.held_out = own is not None and self._parts[example.image] == own
        bare = [p for p, e in self._images.items() if not e.labelled and self._parts[p] != "test"]
        if bare:
            self._job.warn(f"{len(bare):,} images with no labels are left out: {bare[0].name} ...")
        return examples

    def _relative(self, path: Path) -> Path:
        return Path(*path.parts[len(self._root.parts) :])

    def _key(self, path: Path) -> tuple[str, ...]:
        return pairing_key(self._relative(path))
