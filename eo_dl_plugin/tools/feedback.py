"""How a running tool talks to whoever started it."""

from __future__ import annotations

import logging
import os

_logger = logging.getLogger("eo_dl")


class Feedback:
    """Sends messages to the ``eo_dl`` logger. Subclass it to show them elsewhere."""

    def log(self, message: str) -> None:
        _logger.info(message)

    def warn(self, message: str) -> None:
        _logger.warning(message)

    def progress(self, step: str, fraction: float) -> None:
        """Report how much of the named step is done, from 0 to 1. Raise here to stop the run."""

    def scratch(self, folder: str) -> None:
        """Note a temporary folder, for the caller to remove if it kills the run."""

    def unfinished(self, file: str, destination: str) -> None:
        """Note a usable early result, for the caller to ``rescue`` if it kills the run."""


def rescue(file: str, destination: str, feedback: Feedback) -> None:
    """Give a stopped run's early result its destination's name, unless an earlier file has that."""
    if os.path.exists(file):
        if not os.path.exists(destination):
            os.replace(file, destination)
            file = destination
        feedback.warn(f"The best model so far is {file}. Run the same again to resume.")
