"""One run of a tool: its messages, its scratch space, and outputs that appear only when whole."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import combinations, count
from pathlib import Path
from typing import Any, Self, TypeVar

from ..tools import Feedback, InputError
from ..tools.feedback import rescue
from ..tools.values import split_layer
from .output_folder import check_replaceable, replace_folder

T = TypeVar("T")

# Files beside an earlier output that would show through the new one.
_AFTER_NAME = (".aux.xml", ".ovr", ".msk", ".vat.dbf")
_AFTER_STEM = {
    ".tif": (".qml", ".tfw"),
    ".tiff": (".qml", ".tfw"),
    ".png": (".qml", ".pgw"),
    ".img": (".qml", ".rrd"),
    ".shp": (".qml", ".prj", ".qpj", ".qix", ".sbn", ".sbx"),
}


class Job:
    """Use as a context manager: staged outputs are published when the block ends without error."""

    def __init__(self, feedback: Feedback, outputs: dict[str, str] | None = None) -> None:
        self.log = feedback.log
        self.warn = feedback.warn
        self.progress = feedback.progress
        #: Closed when the job ends, however it ends.
        self.resources = ExitStack()
        self._feedback = feedback
        self._outputs = outputs or {}
        self._inputs: dict[object, str] = {}
        self._folders: list[Path] = []
        self._merges: list[Callable[[], None]] = []
        self._moves: list[Callable[[], None]] = []
        self._spent: list[Path] = []
        self._unfinished: list[tuple[str, str]] = []
        for (name, one), (other_name, other) in combinations(self._outputs.items(), 2):
            if _clash(one, other):
                raise InputError(f"{name} and {other_name} are both {one}. Give each its own name.")
        for destination in self._outputs.values():
            _check_destination(Path(split_layer(destination)[0]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        try:
            self.resources.__exit__(kind, error, traceback)
            if kind is None:
                for publish in self._merges + self._moves:
                    publish()
                for spent in self._spent:
                    with suppress(OSError):
                        spent.unlink()
            else:
                for file, destination in self._unfinished:
                    rescue(file, destination, self._feedback)
        finally:
            for folder in self._folders:
                shutil.rmtree(folder, ignore_errors=True)

    def track(self, step: str, items: Iterable[T], total: int) -> Iterator[T]:
        """Yield the items, reporting progress after each."""
        self.progress(step, 0)
        for done, item in enumerate(items, 1):
            yield item
            self.progress(step, min(done / max(total, 1), 1))

    def protect(self, source: str) -> None:
        """Refuse to go on if an output would overwrite this input."""
        path = split_layer(source)[0]
        self._inputs[_identity(path)] = path
        for name, destination in self._outputs.items():
            if _clash(source, destination):
                raise InputError(
                    f"{name} would overwrite the input {path}. Choose another "
                    "file or, in a GeoPackage, give both a different |layername=."
                )

    def scratch(self, parent: Path | None = None) -> Path:
        """A new empty folder that goes when the job ends."""
        folder = Path(tempfile.mkdtemp(prefix=".eo-dl-", dir=parent))
        self._folders.append(folder)
        self._feedback.scratch(str(folder))
        return folder

    def stage(self, destination: str, publish: Callable[[Path, Path], None] | None = None) -> Path:
        """The path at which to write an output. It and its sidecars move into place on success."""
        target = Path(destination).resolve()
        _check_destination(target)
        if publish is None and _identity(target) in self._inputs:
            raise InputError(f"{target} is an input. Give the output another name.")
        return self._stage(target, publish or replace_file)

    def keep_unfinished(self, destination: str) -> Callable[[bytes], None]:
        """A function that saves an early result beside the destination, to outlive a kill."""
        target = Path(destination).resolve()
        names = (f"{target.stem}_best_so_far{f'_{n}' * (n > 1)}" for n in count(1))
        file = next(path for path in map(target.with_stem, names) if not path.exists())
        staged = self.scratch(target.parent) / file.name
        self._unfinished.append((str(file), str(target)))
        self._feedback.unfinished(str(file), str(target))
        self.forget_on_success(file)

        def save(content: bytes) -> None:
            staged.write_bytes(content)
            staged.replace(file)

        return save

    def forget_on_success(self, file: Path) -> None:
        """Remove this once all outputs are in place."""
        self._spent.append(file)

    def stage_folder(self, destination: str) -> Path:
        """An empty folder that replaces the destination, if that holds only a job's files."""
        target = Path(destination).resolve()
        _check_parent(target)
        if any(Path(path).resolve().is_relative_to(target) for path in self._inputs.values()):
            raise InputError(f"The folder {target} holds an input. Choose a new or empty folder.")
        check_replaceable(target)
        staged = self._stage(target, replace_folder)
        staged.mkdir()
        return staged

    def _stage(self, target: Path, publish: Callable[[Path, Path], None]) -> Path:
        try:
            staged = self.scratch(target.parent) / target.name
        except OSError as error:
            raise InputError(
                f"Cannot write in {target.parent}: {error.strerror}. Choose another folder."
            ) from error
        # Merging into an existing file can still fail, so it comes before any plain move.
        publishers = self._moves if publish in (replace_file, replace_folder) else self._merges
        publishers.append(lambda: publish(staged, target))
        return staged


def replace_file(staged: Path, target: Path) -> None:
    """Move a staged file and its sidecars over the target, and remove the target's old ones."""
    if not staged.exists():
        return
    stale = [target.with_name(target.name + ending) for ending in _AFTER_NAME]
    if target.exists():  # Otherwise a file with this stem belongs to another layer.
        stale += [target.with_suffix(end) for end in _AFTER_STEM.get(target.suffix.lower(), ())]
    try:
        staged.replace(target)
        for sidecar in stale:
            sidecar.unlink(missing_ok=True)
        for sidecar in staged.parent.iterdir():
            sidecar.replace(target.with_name(sidecar.name))
    except PermissionError as error:
        raise InputError(
            f"Cannot replace {target}. Close it in other programs, or choose another name."
        ) from error


def _check_destination(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the output a file name.")
    _check_parent(path)


def _check_parent(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it, or write elsewhere.")


def _clash(first: str, second: str) -> bool:
    (one, one_layer), (other, other_layer) = split_layer(first), split_layer(second)
    if one_layer and other_layer and one_layer.lower() != other_layer.lower():
        return False
    return _identity(one) == _identity(other)


def _identity(path: str | Path) -> object:
    """The same under every name of a file."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
