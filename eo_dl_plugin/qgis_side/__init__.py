"""The Processing provider. Runs in QGIS's Python, maybe 3.9, and never imports the engine."""

from pathlib import Path

#: The folder that holds ``eo_dl_plugin``, ``requirements`` and ``resources``.
ROOT = Path(__file__).resolve().parents[2]
