import pytest

from obagent_otel import config, testing
from tests.support.model_server import ModelServer


@pytest.fixture(autouse=True)
def _fresh_settings():
    config._reset()


@pytest.fixture(autouse=True)
def _known_libraries():
    """Here they stay, since the process has only the file's own."""


@pytest.fixture
def provider(monkeypatch):
    with ModelServer() as server:
        for name in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{name}_BASE_URL", server.url)
            monkeypatch.setenv(f"{name}_API_KEY", "none")
        yield server


@pytest.fixture
def seen():
    with testing.capture() as captured:
        yield captured
    assert captured.open_spans() == []
