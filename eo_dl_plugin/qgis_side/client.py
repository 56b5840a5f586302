"""Calls the engine's worker, which stays warm between runs. ``worker.py`` gives the protocol."""

from __future__ import annotations

import dataclasses
import json
import os
import shutil
import threading
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingException

from ..tools import InputError
from ..tools.feedback import rescue
from . import ROOT
from .child import Child, clean_environment
from .reporter import Reporter

_START = "import sys; sys.path.insert(0, sys.argv[1]); from eo_dl_plugin.worker import main; main()"
#: After this long unused, the warm worker gives its memory back.
_IDLE_SECONDS = 600


class Spare:
    """Holds at most one idle worker. Runs in parallel each get a worker of their own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: tuple[Path, Child, threading.Timer] | None = None

    def take(self, python: Path) -> Child:
        with self._lock:
            held, self._held = self._held, None
        if held is not None:
            its_python, worker, timer = held
            timer.cancel()
            if its_python == python and worker.process.poll() is None:
                return worker
            worker.stop()
        return Child([python, "-I", "-X", "utf8", "-c", _START, ROOT], clean_environment())

    def keep(self, python: Path, worker: Child) -> None:
        with self._lock:
            if self._held is None:
                timer = threading.Timer(_IDLE_SECONDS, self.dismiss)
                timer.daemon = True
                timer.start()
                self._held = (python, worker, timer)
                return
        worker.stop()

    def dismiss(self) -> None:
        with self._lock:
            held, self._held = self._held, None
        if held is not None:
            held[2].cancel()
            held[1].stop()


spare = Spare()


class Engine:
    """The engine as one run sees it."""

    def __init__(self, python: Path, reporter: Reporter) -> None:
        self._python, self._reporter = python, reporter

    def call(self, call: str, quiet: bool = False, **arguments: Any) -> Any:
        request = {"call": call, "folder": os.getcwd(), "arguments": arguments}
        worker = spare.take(self._python)
        notes: list[list[Any]] = []
        kind = None
        try:
            worker.send(json.dumps(request, default=dataclasses.asdict))
            kind, answer = self._listen(worker, notes, quiet)
        finally:
            if kind in ("done", "refused"):
                spare.keep(self._python, worker)
            else:
                self._clear_up([*notes, *map(_event, worker.stop())])
        if kind == "done":
            return answer
        if kind == "refused":
            raise InputError(self._reporter.reword(answer))
        raise self._fault(worker, answer)

    def _clear_up(self, events: list[list[Any]]) -> None:
        """Do what a worker that was killed could not."""
        for kind, *details in events:
            if kind == "scratch":
                shutil.rmtree(details[0], ignore_errors=True)
            elif kind == "unfinished":
                rescue(details[0], details[1], self._reporter)

    def _listen(self, worker: Child, notes: list[list[Any]], quiet: bool) -> tuple[str, Any]:
        for line in worker.lines(self._reporter):
            kind, *details = _event(line)
            if kind in ("done", "refused", "failed"):
                return kind, details[0]
            if kind in ("scratch", "unfinished"):
                notes.append([kind, *details])
            elif not quiet:
                getattr(self._reporter, kind)(*details)
        return "crashed", None

    def _fault(self, worker: Child, traceback: str | None) -> QgsProcessingException:
        self._reporter.feedback.pushConsoleInfo(traceback or worker.errors)
        if traceback:
            cause = f"The engine failed: {traceback.strip().splitlines()[-1]}."
        else:
            last_words = worker.errors.rpartition("\n")[2] or "It may have run out of memory"
            code = worker.process.returncode
            cause = f"The engine stopped unexpectedly (exit code {code}). {last_words}."
        return QgsProcessingException(
            f"{cause} The log has the details. If every tool fails, run Set up the engine with "
            "Repair ticked."
        )


def _event(line: str) -> list[Any]:
    """An interpreter's own start-up script can print before the worker has taken over stdout."""
    return json.loads(line) if line.startswith('["') and line.endswith("]") else ["log", line]
