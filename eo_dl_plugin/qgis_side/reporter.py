"""Messages, progress and cancelling, through Processing's feedback."""

from __future__ import annotations

import time

from qgis.core import QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QCoreApplication, QThread

from ..tools import Feedback

# Processing copies each progress text into the log, so the estimate is renewed only now and then.
_FIRST_ESTIMATE_SECONDS = 2
_ESTIMATE_SECONDS = 15


class Reporter(Feedback):
    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self.feedback = feedback
        #: What the user calls each temporary copy that the engine's messages may name.
        self.aliases: dict[str, str] = {}
        self._step = ""
        self._started = self._next_estimate = 0.0

    def log(self, message: str) -> None:
        self.feedback.pushInfo(self.reword(message))

    def warn(self, message: str) -> None:
        self.feedback.pushWarning(self.reword(message))

    def progress(self, step: str, fraction: float, steady: bool = True) -> None:
        """Raises if the user has cancelled. Only a steady step gets an estimate of time left."""
        self.stop_if_cancelled()
        now = time.monotonic()
        if step != self._step:
            self._step, self._started = step, now
            self._next_estimate = now + _FIRST_ESTIMATE_SECONDS
            self.feedback.setProgressText(step)
        elif steady and now >= self._next_estimate and 0 < fraction < 1:
            self._next_estimate = now + _ESTIMATE_SECONDS
            left = (now - self._started) * (1 - fraction) / fraction
            self.feedback.setProgressText(f"{step}: about {_duration(left)} left")
        self.feedback.setProgress(100 * fraction)

    def stop_if_cancelled(self) -> None:
        # qgis_process runs algorithms on the main thread, and sees Ctrl-C only between events.
        if QThread.currentThread() == QCoreApplication.instance().thread():
            QCoreApplication.processEvents()
        if self.feedback.isCanceled():
            raise QgsProcessingException("Cancelled.")

    def reword(self, message: str) -> str:
        for path, name in self.aliases.items():
            message = message.replace(path, name)
        return message


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
