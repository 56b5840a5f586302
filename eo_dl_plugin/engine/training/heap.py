"""Keeps freed memory for the next step, where glibc would hand it back and fault it in again."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_MOST_ON_THE_HEAP = 32 << 20


@contextmanager
def kept_heap() -> Iterator[None]:
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, _MOST_ON_THE_HEAP)
    libc.mallopt(_TRIM_THRESHOLD, 1 << 30)
    try:
        yield
    finally:  # to where glibc's own tuning ends up
        libc.mallopt(_TRIM_THRESHOLD, 2 * _MOST_ON_THE_HEAP)
        libc.malloc_trim(0)
