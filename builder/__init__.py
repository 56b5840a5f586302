"""The parts of ``build.py``. They run in any Python from 3.9, with nothing installed."""
