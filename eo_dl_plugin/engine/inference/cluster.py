"""Spreads a job's blocks over the workers of a Dask cluster."""

from __future__ import annotations

import logging
import os
import shutil
import subprocess  # nosec B404
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import Any

from ...tools import Feedback, InputError, Raster
from ...tools.inference import ModelTool
from ...tools.ready import ready_models
from ..cache import digest
from ..imagery.gdal import gdal_settings
from ..job import Job
from ..models.card import Card
from .batch import open_input
from .blocks import Work
from .ensemble import Ensemble
from .records import encode
from .scene import Scene

_CONNECT_SECONDS = 15
_POLL_SECONDS = 0.5
#: Blocks are taken in order, so enough must be under way to cover for a slow one.
_TASKS_A_THREAD = 3
#: A task takes several blocks, as long as their results are small and all threads get many tasks.
_MOST_BLOCKS, _TASK_BYTES, _LEAST_TASKS = 16, 2 << 20, 8


@dataclass(frozen=True)
class _Order:
    """All that a worker needs to see the job as its sender does."""

    id: str
    code: str
    tool: ModelTool
    task: str
    head: str
    work: Work
    #: What must be alike on both sides, or the paths lead to other files there.
    seen: str


def on_cluster(scene: Scene, work: Work, blocks: Iterable[Any], total: int) -> Iterator[bytes]:
    """Each block's record, in order. Dask hands those of a worker that dies to another."""
    client, ensemble = _connect(str(scene.tool.scheduler), scene.job), scene.ensemble
    order = _Order(
        *(uuid.uuid4().hex, _code(), _portable(scene.tool), ensemble.card.task, ensemble.head),
        *(work, _seen(scene)),
    )
    threads = _threads(client, scene.job)
    scene.job.log(f"The cluster has {threads} thread{'s' * (threads > 1)} to work with.")
    pending: deque[Any] = deque()
    remaining, size = iter(blocks), 1
    for number in count():
        if some := list(islice(remaining, size)):
            # In a closure, since Dask would otherwise search the blocks for other tasks' results.
            call = _call(order, some)
            pending.append(client.submit(call, key=f"eo-dl-{order.id}-{number}", priority=-number))
        elif not pending:
            return
        if len(pending) > _TASKS_A_THREAD * threads or not some:
            yield from (records := _result(pending.popleft()))
            if number % 50 == 0:  # Workers may have joined.
                threads = max(sum(client.nthreads().values()), 1)
            # A task costs the scheduler as much however many blocks it has.
            fitting = _TASK_BYTES // max(map(len, records))
            size = max(min(fitting, total // (threads * _LEAST_TASKS), 2 * size, _MOST_BLOCKS), 1)


def _call(order: _Order, blocks: list[Any]) -> Callable[[], list[bytes]]:
    return lambda: [_worker.work(order, block) for block in blocks]


def _connect(address: str, job: Job) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "SCHEDULER needs the distributed extra. Add it with the setup tool in QGIS, or in a "
            'clone with pip install ".[distributed]".'
        ) from None
    target = job.resources.enter_context(_local_cluster(job)) if address == "local" else address
    try:
        client = Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Give an address such as "
            "tcp://10.0.0.5:8786, or local."
        ) from error
    job.resources.callback(client.close)
    return client


def _local_cluster(job: Job) -> Any:
    """A worker for each GPU, or else one. Nothing listens beyond this machine."""
    from distributed import Nanny, Scheduler, SpecCluster

    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    options = private | {"nthreads": 2, "memory_limit": 0, "local_directory": str(job.scratch())}
    workers = {
        gpu: {"cls": Nanny, "options": options | {"env": {"CUDA_VISIBLE_DEVICES": gpu}}}
        for gpu in _gpus() or [""]
    }
    scheduler = {"cls": Scheduler, "options": private | {"port": 0}}
    return SpecCluster(workers, scheduler, silence_logs=logging.ERROR)


def _gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in visible.split(",") if name]
    if not (program := shutil.which("nvidia-smi")):
        return []
    command = [program, "--query-gpu=uuid", "--format=csv,noheader"]
    said = subprocess.run(command, capture_output=True, text=True)  # nosec B603
    return [] if said.returncode else said.stdout.split()


def _threads(client: Any, job: Job) -> int:
    while not (threads := sum(client.nthreads().values())):
        job.progress("Waiting for a worker to join the cluster", 0)
        with suppress(TimeoutError):
            client.wait_for_workers(1, _POLL_SECONDS)
    return int(threads)


def _result(future: Any) -> list[bytes]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        raise InputError(
            "Several workers died on one block, perhaps for lack of memory. Lower WINDOW, or start "
            "them with fewer threads."
        ) from None
    except (CancelledError, OSError):
        raise InputError("The scheduler was lost. Start it again, and the job resumes.") from None


def _portable(tool: ModelTool) -> ModelTool:
    """With paths that hold from any folder. Blocks carry their own part of the area."""

    def absolute(path: str) -> str:
        return (
            os.path.abspath(path) if path not in ready_models() and os.path.exists(path) else path
        )

    raster = Raster.of(tool.input)
    return replace(
        tool,
        input=replace(raster, source=absolute(raster.source)),
        model=absolute(tool.model),
        ensemble=[absolute(each) for each in tool.ensemble or ()],
        area=None,
        extent=None,
    )


def _seen(scene: Scene) -> str:
    cards: list[Card] = [member.network.card for member in scene.ensemble.members]
    return digest(scene.shape, scene.grid.transform[:6], scene.frame.source.bands, cards)


@cache
def _code() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    return digest([path.read_text(encoding="utf-8") for path in files])


class _Worker:
    """On each worker: the scenes of the latest jobs, kept open between their blocks."""

    _KEPT = 2

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, tuple[Scene, ExitStack]] = {}

    def __reduce__(self) -> str:
        return "_worker"  # A task must find the worker's own, and not bring a copy.

    def work(self, order: _Order, block: Any) -> bytes:
        with gdal_settings():
            try:
                with self._lock:
                    scene = self._scene(order)
                    reading = order.work.read(scene, block)
            except InputError as error:
                raise InputError(
                    f"On a worker: {error} All workers need the image and the model at these paths."
                ) from None
            return encode(order.work.result(scene, block, reading))

    def _scene(self, order: _Order) -> Scene:
        from distributed import get_worker

        if order.id not in self._open:
            if order.code != _code():
                raise InputError("EO Deep Learning is another version there. Install the same.")
            with ExitStack() as stack:
                job = stack.enter_context(Job(Feedback()))
                ensemble = Ensemble(order.tool, job, (order.task,), lambda *_: order.head)
                source, _ = open_input(order.tool, job)
                scene = source and Scene(source, order.tool, ensemble, job)
                if not scene or _seen(scene) != order.seen:
                    raise InputError("The image or the model differs from the one that was sent.")
                scene.start(order.work, get_worker().state.nthreads)
                self._open[order.id] = scene, stack.pop_all()
            if len(self._open) > self._KEPT:
                self._open.pop(next(iter(self._open)))[1].close()
        return self._open[order.id][0]


_worker = _Worker()
