"""Child processes that can be cancelled, and that inherit nothing of QGIS's libraries."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import subprocess  # nosec B404
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, ClassVar

from qgis.core import QgsApplication, QgsNetworkAccessManager
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkProxy

from ..tools import InputError
from .reporter import Reporter

_POLL_SECONDS = 0.05
_LIBRARY_SETTINGS = ("GDAL_DATA", "GDAL_DRIVER_PATH", "GEOTIFF_CSV", "PROJ_DATA", "PROJ_LIB")
_ACTIVE_ENVIRONMENTS = ("CONDA_PREFIX", "VIRTUAL_ENV", "__PYVENV_LAUNCHER__")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_SHARED_PREFIXES = ("/", "/usr", "/usr/local")


class Child:
    """A running program. With ``merge``, its stderr comes among the lines of its stdout."""

    _running: ClassVar[set[Child]] = set()

    def __init__(
        self, command: Sequence[object], environment: Mapping[str, str], merge: bool = False
    ) -> None:
        try:
            self.process = subprocess.Popen(  # nosec B603
                [str(word) for word in command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge else subprocess.PIPE,
                env=environment,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise InputError(f"Cannot start {command[0]}: {error.strerror}.") from error
        self._running.add(self)
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._errors: deque[str] = deque(maxlen=30)
        threading.Thread(target=self._read, args=[self.process.stdout], daemon=True).start()
        self._error_reader = threading.Thread(
            target=self._errors.extend, args=[self.process.stderr or ()], daemon=True
        )
        self._error_reader.start()

    def send(self, line: str) -> None:
        """If the program has ended, ``lines`` ends too, which is where callers notice."""
        if self.process.stdin is not None:
            with contextlib.suppress(OSError):
                self.process.stdin.write(f"{line}\n")
                self.process.stdin.flush()

    def lines(self, reporter: Reporter) -> Iterator[str]:
        """What it prints, until it ends. Raises if the user cancels."""
        while True:
            reporter.stop_if_cancelled()
            try:
                line = self._lines.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if line is None:
                self.process.wait()
                return
            yield line

    def stop(self) -> list[str]:
        """Kill it and whatever it started. Returns the lines that nobody had read."""
        self._running.discard(self)
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                if sys.platform == "win32":
                    self.process.kill()
                else:
                    os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        if self.process.stdin is not None:
            with contextlib.suppress(OSError):
                self.process.stdin.close()
        self._error_reader.join(_POLL_SECONDS)
        unread = []
        with contextlib.suppress(queue.Empty):
            while (line := self._lines.get(timeout=_POLL_SECONDS)) is not None:
                unread.append(line)
        self._lines.put(None)  # for a run that is still waiting on another thread
        return unread

    @property
    def errors(self) -> str:
        """The end of its stderr."""
        return "".join(self._errors.copy()).strip()

    @classmethod
    def stop_all(cls) -> None:
        for child in cls._running.copy():
            child.stop()

    def _read(self, stream: IO[str]) -> None:
        with stream:
            for line in stream:
                self._lines.put(line.rstrip())
        self._lines.put(None)


def clean_environment() -> dict[str, str]:
    """The user's environment, less what would lead another Python to QGIS's own libraries."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PYTHON") and name not in _LIBRARY_SETTINGS + _ACTIVE_ENVIRONMENTS
    }
    prefixes = (sys.prefix, QgsApplication.prefixPath(), os.environ.get("OSGEO4W_ROOT"))
    own = [Path(prefix) for prefix in prefixes if prefix and prefix not in _SHARED_PREFIXES]
    for name in environment.keys() & _SEARCH_PATHS:
        environment[name] = os.pathsep.join(
            entry
            for entry in environment[name].split(os.pathsep)
            if not any(Path(entry).is_relative_to(prefix) for prefix in own)
        )
    return proxy_settings() | environment


def proxy_settings() -> dict[str, str]:
    """The HTTP proxy of QGIS's options, as the variables that pip, uv and GDAL read."""
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    if proxy.type() != QNetworkProxy.ProxyType.HttpProxy or not proxy.hostName():
        return {}
    url = QUrl()
    url.setScheme("http")
    url.setHost(proxy.hostName())
    url.setPort(proxy.port())
    if proxy.user():
        url.setUserName(proxy.user())
        url.setPassword(proxy.password())
    address = bytes(url.toEncoded()).decode()
    direct = ",".join(QUrl(prefix).host() for prefix in manager.noProxyList())
    return {"http_proxy": address, "https_proxy": address, "no_proxy": direct}
