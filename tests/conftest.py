import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from obagent_otel import _guard
from obagent_otel._integrations.otel import libraries

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

TESTS = Path(__file__).parent
_home = tempfile.TemporaryDirectory(prefix="obagent-test-home-")


def pytest_configure():
    """No test, nor a program that it starts, sees the developer's settings, keys or backlog."""
    ours = ("OBAGENT_", "OTEL_", "LANGSMITH_", "LANGCHAIN_", "OPENAI_", "ANTHROPIC_")
    for name in list(os.environ):
        if name.startswith(ours) and not name.startswith("OBAGENT_TEST_"):
            del os.environ[name]
    os.environ["OBAGENT_HOME"] = _home.name
    # Its idle threads spin in every process that imports NumPy.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # A shell starts a background job with SIGINT ignored, which our subprocesses would inherit.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder stays with one worker, so its server starts once and its tests keep their order."""
    # These mostly wait for deadlines. Run last, they would leave the cores idle.
    items.sort(key=lambda item: item.path.parent != TESTS / "sdk" / "export")
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.relative_to(TESTS).as_posix()))


def pytest_collection():
    """Each collection of garbage would walk all that the test modules import, now and later."""
    gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


@pytest.fixture(autouse=True)
def _our_own_failures_raise(monkeypatch):
    monkeypatch.setattr(_guard.Guard, "raises", True)
    _guard.forget_warnings()


@pytest.fixture(autouse=True)
def _known_libraries(monkeypatch):
    """A run's alerts must not depend on which model clients other tests have imported."""
    monkeypatch.setattr(libraries, "KNOWN", {})
