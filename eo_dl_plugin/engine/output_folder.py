"""A folder as an output. It lists its own files, so that only those are ever replaced."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from pathlib import Path

from ..tools import InputError

LISTING = ".eo-dl-files"
# What QGIS and Ultralytics leave beside the files that they open.
_CACHES = (".aux.xml", "labels/train.cache", "labels/val.cache")


def check_replaceable(folder: Path) -> None:
    """Refuse a folder that holds a file which no job wrote, or which has been edited since."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give the output the name of a folder.")
    listing = folder / LISTING
    ours = set(listing.read_text(encoding="utf-8").splitlines()) if listing.exists() else set()
    for path in _files(folder):
        if not ours or not (path.as_posix().endswith(_CACHES) or _entry(path, folder) in ours):
            raise InputError(
                f"{folder} holds {path.relative_to(folder)}, which is not as an earlier export "
                "left it. Choose a new or empty folder."
            )


def replace_folder(staged: Path, target: Path) -> None:
    entries = [_entry(path, staged) for path in _files(staged)]
    (staged / LISTING).write_text("\n".join(entries), encoding="utf-8")
    check_replaceable(target)  # Files may have arrived during the run.
    old = staged.with_name(f"{staged.name}.old")
    try:
        if target.exists():
            target.rename(old)
        staged.rename(target)
    except OSError as error:
        raise InputError(
            f"Cannot replace {target}. Close its files in other programs, or choose another name."
        ) from error
    finally:
        if old.exists() and not target.exists():
            old.rename(target)


def _files(folder: Path) -> Iterator[Path]:
    for path in folder.rglob("*"):
        if path != folder / LISTING and (path.is_symlink() or not path.is_dir()):
            yield path


def _entry(path: Path, folder: Path) -> str:
    checksum = 0
    if path.is_file():
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x} {path.relative_to(folder).as_posix()}"
