"""Keeps other threads busy while the calling thread reads and writes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def overlapped(items: Iterable[T], work: Callable[[T], R], streams: int) -> Iterator[R]:
    """Like ``map``, in order, with a bounded number of items in hand.

    ``items`` is drawn on the calling thread, so that one thread makes every call to GDAL. There is
    one more worker than the runtime has streams, to prepare and decode while those compute.
    """
    pool = ThreadPoolExecutor(streams + 1)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while pending and (len(pending) > streams + 1 or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
