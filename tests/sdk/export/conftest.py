import os
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider

from obagent_otel import config
from obagent_otel._core.runtime import runtime
from obagent_otel._export.counters import counters
from obagent_otel.exporter import ObagentSpanProcessor
from tests.sdk.export.helpers import program_text
from tests.support.otlp_endpoint import GrpcEndpoint, HttpEndpoint
from tests.support.waiting import wait_for


def stop_delivery():
    """As if this process had ended: its threads stop, and its backlog is free for others."""
    config._reset()
    for worker in runtime.workers.alive():
        worker.stop()
    wait_for(lambda: not runtime.workers.alive(), interval_s=0.005)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("OBAGENT_HOME", str(tmp_path / "home"))
    stop_delivery()
    counters.reset()
    yield tmp_path / "home"
    stop_delivery()


@pytest.fixture
def restart():
    return stop_delivery


def _endpoint(kind, monkeypatch):
    endpoint = kind()
    monkeypatch.setenv("OBAGENT_ENDPOINT", endpoint.url)
    yield endpoint
    endpoint.stop()


@pytest.fixture
def http(monkeypatch):
    """The current endpoint. It is not started, so it refuses connections."""
    yield from _endpoint(HttpEndpoint, monkeypatch)


@pytest.fixture(params=[HttpEndpoint, GrpcEndpoint], ids=["http", "grpc"])
def endpoint(request, monkeypatch):
    yield from _endpoint(request.param, monkeypatch)


@pytest.fixture
def provider():
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(ObagentSpanProcessor())
    return provider


@pytest.fixture
def tracer(provider):
    return provider.get_tracer("test")


@pytest.fixture
def emit(tracer):
    def emit(*names, **attributes):
        for name in names:
            tracer.start_span(name, attributes=attributes).end()

    return emit


@pytest.fixture
def start_program(tmp_path):
    """Starts a user's program. Those still running at the end of the test are killed."""
    started = []

    def start(source, **env):
        path = tmp_path / f"program_{len(started)}.py"
        path.write_text(program_text(source))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-u", path]
        started.append(subprocess.Popen(command, env=os.environ | env, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run_program(start_program):
    """Runs a user's program, which must exit 0, and gives its output and its log."""

    def run(source, **env):
        process = start_program(source, **env)
        output, log = process.communicate(timeout=120)
        assert process.returncode == 0, log
        assert "Traceback" not in log, log
        return output, log

    return run
