import pytest

from eo_dl_plugin.tools import Feedback


class RecordedFeedback(Feedback):
    def __init__(self):
        self.messages = []

    def log(self, message):
        self.messages.append(message)

    warn = log

    @property
    def text(self):
        return "\n".join(self.messages)


@pytest.fixture
def feedback():
    return RecordedFeedback()


@pytest.fixture(autouse=True)
def model_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("EO_DL_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
