"""Works through a job's fixed list of blocks: from the journal, on this machine or on a cluster.

Where a block is worked, and in which run, never changes its result.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from ...tools.parameters import Input, Output
from .. import cache
from ..pipeline import overlapped
from .journal import Journal
from .records import Arrays, decode, encode

if TYPE_CHECKING:
    from .scene import Scene

Block = TypeVar("Block")
_FAULTS = "source faults"


@dataclass(frozen=True)
class Work(Generic[Block]):
    """What is done to each block. It holds no scene, so that it can be sent to another machine.

    Attributes:
        read: Is called by one thread at a time, which GDAL needs.
        run: Takes what that gave. Several threads call it at once.
        streams: How many blocks a machine with this many cores works on side by side.
        size: The one size of window that the networks are to be compiled for, if any.
    """

    read: Callable[[Scene, Block], Any]
    run: Callable[[Scene, Block, Any], Arrays]
    streams: Callable[[int], int]
    size: tuple[int, int] | None = None

    def result(self, scene: Scene, block: Block, reading: Any) -> Arrays:
        arrays = self.run(scene, block, reading)
        if faults := dict(scene.frame.source.faults):
            arrays[_FAULTS] = np.array(json.dumps(faults))
        return arrays


def map_blocks(
    scene: Scene, work: Work[Block], blocks: Iterable[Block], total: int, *facts: object
) -> Iterator[tuple[Block, Arrays]]:
    """Each block with its result, in order. ``facts`` are whatever else sets the blocks."""
    spread = bool(scene.tool.scheduler and not scene.photo)
    streams = 0 if spread else scene.start(work, total)
    journal = _journal(scene, total, facts) if total > 1 and not scene.photo else None
    remaining = iter(blocks)

    def replayed() -> Iterator[tuple[Block, Arrays]]:
        done = 0
        for done, record in enumerate(journal.replay() if journal else (), 1):
            if done == 1:
                scene.job.log("Resuming from the blocks that an earlier run finished.")
            scene.job.progress("Resuming", done / total)
            yield next(remaining), decode(record)
        yield from scene.track(fresh(), total - done)

    def fresh() -> Iterator[tuple[Block, Arrays]]:
        given, wanted = tee(remaining)
        if spread:
            from .cluster import on_cluster

            records = on_cluster(scene, work, wanted, total)
            results = ((decode(record), record) for record in records)
        else:
            readings = ((block, work.read(scene, block)) for block in wanted)
            results = overlapped(readings, locally, streams)  # type: ignore[assignment]
        for (arrays, record), block in zip(results, given, strict=True):
            if journal:
                journal.add(record)
            yield block, arrays

    def locally(item: tuple[Block, Any]) -> tuple[Arrays, bytes]:
        arrays = work.result(scene, *item)
        return arrays, encode(arrays) if journal else b""

    for block, arrays in replayed():
        for path, fault in json.loads(str(arrays.pop(_FAULTS, "{}"))).items():
            scene.frame.source.note_fault(path, fault)
        yield block, arrays


def _journal(scene: Scene, total: int, facts: tuple) -> Journal | None:
    """None for a source, such as an address, that may have changed with no sign of it."""
    source, tool = scene.frame.source.identity(), scene.tool
    if source is None:
        return None
    settings = [
        (name, bool(value) if isinstance(parameter, Output) else value)
        for name, parameter in tool.parameters().items()
        for value in [getattr(tool, name)]
        if not isinstance(parameter, Input) and name != "scheduler"
    ]
    networks = [member.network.identity() for member in scene.ensemble.members]
    code = cache.code_identity("imagery", "inference")
    key = tool.id(), settings, source, networks, scene.area.shape.wkb, total, facts, code
    return Journal(cache.resume_file(*key), scene.job)
