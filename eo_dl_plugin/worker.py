"""The engine as QGIS's child process, speaking one JSON object a line.

A request is ``{"call", "folder", "arguments"}``, where ``folder`` anchors relative paths. It is
answered by ``[kind, ...]`` events: any number named after the methods of ``Feedback``, then one of
``done`` with the result, ``refused`` with a message, or ``failed`` with a traceback, after which
the worker exits. It also exits, even in the middle of a run, as soon as its stdin closes.
"""

from __future__ import annotations

import faulthandler
import json
import os
import queue
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any, NoReturn

from .tools import TOOLS, Feedback, InputError, Raster

_PROGRESS_SECONDS = 0.1


class Channel(Feedback):
    """Takes over stdin and stdout, so that no library can read a request or print into a reply."""

    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._events = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._lock = threading.Lock()
        self._waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._folders: list[str] = []
        self._last_progress = ("", 0.0)
        threading.Thread(target=self._listen, daemon=True).start()

    def next_request(self) -> dict[str, Any]:
        self._folders = []
        return json.loads(self._waiting.get())

    def send(self, *event: object) -> None:
        try:
            with self._lock:
                self._events.write(json.dumps(event).encode() + b"\n")
                self._events.flush()
        except OSError:
            self.leave(0)

    def log(self, message: str) -> None:
        self.send("log", message)

    def warn(self, message: str) -> None:
        self.send("warn", message)

    def progress(self, step: str, fraction: float) -> None:
        last_step, last_time = self._last_progress
        if step != last_step or fraction >= 1 or time.monotonic() - last_time > _PROGRESS_SECONDS:
            self._last_progress = (step, time.monotonic())
            self.send("progress", step, float(fraction))

    def scratch(self, folder: str) -> None:
        self._folders.append(os.path.abspath(folder))
        self.send("scratch", self._folders[-1])

    def unfinished(self, file: str, destination: str) -> None:
        self.send("unfinished", file, destination)

    def report_bug(self, _: type, error: BaseException, __: TracebackType | None) -> None:
        self.send("failed", "".join(traceback.format_exception(error)))
        self.leave(1)

    def leave(self, code: int) -> NoReturn:
        """Exit at once: a run's threads may be deep in native code, where nothing stops them."""
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(code)

    def _listen(self) -> None:
        for line in self._requests:
            self._waiting.put(line)
        self.leave(0)


def run(feedback: Feedback, tool: str, values: dict[str, Any]) -> dict[str, Any]:
    return TOOLS[tool](**values).run(feedback)


def check(feedback: Feedback, outputs: dict[str, str], inputs: list[str]) -> None:
    """Apply a run's rules to the user's real files, where the run itself will see only copies."""
    from .engine.job import Job

    with Job(feedback, outputs) as job:
        for source in inputs:
            job.protect(source)


def reads(_: Feedback, raster: dict[str, Any]) -> bool:
    """Whether the engine's GDAL has the driver and the codec for this raster."""
    from rasterio.windows import Window

    from .engine.imagery.gdal import gdal_settings
    from .engine.imagery.raster_file import RasterFile

    try:
        with gdal_settings():
            file = RasterFile(Raster(**raster))
            try:
                file.read(Window(0, 0, 1, 1))
            finally:
                file.close()
    except InputError:
        return False
    return True


_CALLS: dict[str, Callable[..., Any]] = {"run": run, "check": check, "reads": reads}


def main() -> None:
    channel = Channel()
    faulthandler.enable()
    sys.excepthook = channel.report_bug
    while True:
        request = channel.next_request()
        os.chdir(request["folder"])
        try:
            channel.send("done", _CALLS[request["call"]](channel, **request["arguments"]))
        except InputError as error:
            channel.send("refused", str(error))


if __name__ == "__main__":
    main()
