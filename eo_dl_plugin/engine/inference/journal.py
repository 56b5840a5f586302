"""The finished blocks of a job, kept until it succeeds, so that a run that is killed can resume."""

from __future__ import annotations

import shutil
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from ..job import Job

#: A block's number, and its record's length and checksum.
_HEAD = struct.Struct("<QQI")
#: The outputs need room too.
_SHARE_OF_FREE_DISK = 1 / 3


class Journal:
    """A full or read-only disk costs only the chance to resume."""

    def __init__(self, path: Path, job: Job) -> None:
        self._file: IO[bytes] | None = None
        self._count, self._room = 0, 0.0
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
            self._room = shutil.disk_usage(path).free * _SHARE_OF_FREE_DISK
            self._file = job.resources.enter_context(path.open("r+b", buffering=0))
            job.forget_on_success(path)

    def replay(self) -> Iterator[bytes]:
        """The records up to the first that is cut off or damaged. Take them all before adding."""
        if (file := self._file) is None:
            return
        size, end = file.seek(0, 2), file.seek(0)
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            number, length, checksum = _HEAD.unpack(head)
            record = file.read(min(length, size))
            if number != self._count or len(record) != length or zlib.crc32(record) != checksum:
                break
            self._count, end = number + 1, file.tell()
            yield record
        file.seek(end)

    def add(self, record: bytes) -> None:
        self._room -= len(record)
        if self._file is not None and self._room > 0:
            try:
                self._file.write(_HEAD.pack(self._count, len(record), zlib.crc32(record)) + record)
            except OSError:
                self._room = 0
        self._count += 1
