import pytest

from obagent_otel import config
from tests.support.model_server import ModelServer
from tests.support.server import Server
from tests.support.spans import Trace, message


@pytest.fixture(scope="session")
def models():
    with ModelServer() as up:
        yield up


@pytest.fixture(scope="session")
def model_env(models):
    """Gives the environment that leads both providers' clients to the scripted server."""

    def with_key(key):
        return {
            "OPENAI_BASE_URL": models.url,
            "OPENAI_API_KEY": key,
            "ANTHROPIC_BASE_URL": models.url,
            "ANTHROPIC_API_KEY": key,
        }

    return with_key


@pytest.fixture(scope="session")
def server(model_env):
    keys = {"api_key": "ingest-key", "console_key": "console-key"}
    with Server("--allow-explain", env=model_env("servers-key"), **keys) as up:
        yield up


@pytest.fixture
def settings(server, monkeypatch):
    """Points this process's SDK and commands at the server. Gives `configure`."""
    for name in ("OBAGENT_ENDPOINT", "OBAGENT_API_KEY", "OBAGENT_CONSOLE_KEY"):
        monkeypatch.setenv(name, server.env[name])
    config._reset()
    yield config.configure
    config._reset()


@pytest.fixture(scope="session")
def stored_run(server):
    """Stores a run of one module with one model call: the trace, with `.inst` and `.call`."""

    def store(key="acme.support.triage", question="Where is my parcel?", **module):
        trace = Trace()
        trace.top = trace.root(objective=question)
        trace.inst = trace.module(
            key, trace.top, kind="llm", slots={"question": question}, output="shipping", **module
        )
        trace.call = trace.llm(trace.inst, messages=[message("user", question)], reply="shipping")
        server.send(trace.request())
        return trace

    return store
