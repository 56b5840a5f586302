"""Real exports, each compared with its own library. A file is skipped if its library is absent.

Most networks have random weights, so that nothing has to be downloaded or trained.
"""

import sys

import pytest

pytest.register_assert_rewrite("comparing")


@pytest.fixture(autouse=True)
def seeded_and_isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("EO_DL_CACHE", str(tmp_path / "cache"))
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
        torch.set_num_threads(1)
