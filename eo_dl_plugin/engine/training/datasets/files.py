"""The files of a dataset, and what the names of their folders say."""

from __future__ import annotations

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from ....tools import InputError
from ...job import Job

MAX_FILES = 2_000_000
_PARTS = {"train": "train", "training": "train", "trainval": "train", "test": "test"}
_PARTS |= dict.fromkeys(("val", "valid", "validation"), "val") | {"testing": "test"}
_IMAGE_WORDS = {"image", "images", "img", "imgs", "jpegimages", "dir", "sat"}
_LABEL_WORDS = {"label", "labels", "labeltxt", "mask", "masks", "annotation", "annotations"}
_LABEL_WORDS |= {"ann", "gt", "segmentationclass", "json", "xml", "txt"}
_ROLE = re.compile(r"[-_.](?:(mask|label|gt)|sat|image|img)$")


def list_files(source: str, job: Job) -> tuple[Path, list[Path]]:
    """The dataset's root and all under it. ZIP files that stand for it are unpacked first."""
    root = Path(source).absolute()
    if not root.exists():
        raise InputError(f"The dataset {source} does not exist. Check the path.")
    if root.is_file() and root.suffix.lower() != ".zip":  # such as YOLO's data.yaml
        root = root.parent
    archives = [root] if root.is_file() else []
    if root.is_dir() and not any(path.is_dir() and _shown(path.name) for path in root.iterdir()):
        archives = sorted(path for path in root.iterdir() if path.suffix.lower() == ".zip")
    if archives:
        root = job.scratch()
        for archive in archives:
            _unpack(archive, root / archive.stem)
    files: list[Path] = []
    for path in _walk(root):
        files.append(path)
        if len(files) > MAX_FILES:
            raise InputError(f"{source} holds over {MAX_FILES:,} files. Give a part of it.")
    return root, files


def _walk(root: Path) -> Iterator[Path]:
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_shown, folders))
        yield from (Path(folder, name) for name in sorted(filter(_shown, names)))


def _shown(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _unpack(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            size = sum(member.file_size for member in members)
            if len(members) > MAX_FILES or size > shutil.disk_usage(folder.parent).free / 2:
                raise InputError(f"{archive} is too large to unpack here. Unpack it yourself.")
            opened.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"Cannot unpack {archive} ({error}). Download it again.") from None


def part_of(relative: Path) -> str | None:
    """``train``, ``val`` or ``test``, from the innermost name such as ``val2017`` that says."""
    for name in reversed(relative.parts):
        words = set(re.findall(r"[a-z]+", name.lower())) - _IMAGE_WORDS - _LABEL_WORDS
        words -= {"instances", "coco", "set"}
        if len(words) == 1 and (part := _PARTS.get(words.pop())):
            return part
    return None


def pairing_key(relative: Path) -> tuple[str, ...]:
    """The same for ``train/images/a.jpg``, ``train/labels/a.txt`` and ``train/a_mask.png``."""
    return *_folder_words(relative.parent)[0], _ROLE.sub("", relative.stem.lower())


def is_mask(relative: Path) -> bool:
    role = _ROLE.search(relative.stem.lower())
    return _folder_words(relative.parent)[1] or bool(role and role[1])


@lru_cache(1024)
def _folder_words(folder: Path) -> tuple[tuple[str, ...], bool]:
    """The words that say neither images nor labels, and whether the last that does says labels."""
    words = re.findall(r"[^\W_]+", folder.as_posix().lower())
    roles = [word for word in words if word in _IMAGE_WORDS - {"dir"} or word in _LABEL_WORDS]
    others = tuple(word for word in words if word not in _IMAGE_WORDS | _LABEL_WORDS)
    return others, bool(roles) and roles[-1] in _LABEL_WORDS
