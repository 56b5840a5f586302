"""Keeps compiled models, and the progress of unfinished jobs. It may be deleted at any time."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

MAX_BYTES = 2 << 30
_RESUME_DAYS = 14


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def folder_for(*facts: object) -> Path:
    """The folder for whatever follows from these facts on this machine. It may not exist yet."""
    folder = _root("compiled") / digest(platform.node(), *facts)
    with suppress(OSError):
        os.utime(folder)
    return folder


def resume_file(*facts: object) -> Path:
    """Where a job with these facts keeps its progress. That of long-abandoned jobs is removed."""
    with suppress(OSError):
        for file in _root("resume").iterdir():
            if time.time() - file.stat().st_mtime > _RESUME_DAYS * 86_400:
                file.unlink()
    return _root("resume") / digest(platform.node(), *facts)


def _root(name: str) -> Path:
    return Path(os.environ.get("EO_DL_CACHE") or platformdirs.user_cache_dir("eo-dl", False), name)


def file_identity(path: Path) -> tuple[object, ...]:
    status = path.stat()
    return (
        os.path.abspath(path),
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )


def code_identity(*packages: str) -> list[tuple[object, ...]]:
    """What is kept holds only as long as these folders of the engine do not change."""
    engine = Path(__file__).parent
    return [
        file_identity(path) for name in packages for path in sorted((engine / name).rglob("*.py"))
    ]


def store(path: Path, content: bytes | memoryview) -> None:
    """Write whole or not at all. A full or read-only disk only costs the next run its time."""
    partial = path.with_name(uuid.uuid4().hex)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
        if len(content) > 1 << 20:
            _forget_oldest(_root("compiled"))
    except OSError:
        with suppress(OSError):
            partial.unlink()


def store_json(path: Path, value: Any) -> None:
    store(path, json.dumps(value).encode())


def load_json(path: Path) -> Any:
    """``None`` if nothing whole is there."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())


def _forget_oldest(root: Path) -> None:
    total = 0
    for rank, folder in enumerate(sorted(root.iterdir(), key=os.path.getmtime, reverse=True)):
        total += sum(file.stat().st_size for file in folder.iterdir())
        if rank and total > MAX_BYTES:
            shutil.rmtree(folder, ignore_errors=True)
