import pytest

from obagent_otel import config


@pytest.fixture(autouse=True)
def _fresh_settings():
    config._reset()
    yield
    config._reset()
