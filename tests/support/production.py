"""A server with keys, and agents in this process that send their runs to it."""

import itertools

import pytest

import obagent_otel
from obagent_otel import config, observe
from tests.support.server import Server
from tests.support.waiting import wait_for

_agents = itertools.count()


@pytest.fixture(scope="session")
def server():
    with Server(api_key="ingest-key", console_key="console-key") as running:
        yield running


def use(server):
    config._reset()
    obagent_otel.configure(
        endpoint=server.url, api_key=server.api_key, console_key=server.console_key, project="shop"
    )


class Production:
    """An agent that no other test has."""

    def __init__(self, server):
        self.agent, self._server = f"agent{next(_agents)}", server

    def key(self, local):
        return f"shop.{self.agent}.{local}"

    def serve(self, function, inputs, **run_arguments):
        """A run for each input. What the function raises is recorded, and goes no further."""
        for one in inputs:
            try:
                with observe.run(agent=self.agent, **run_arguments):
                    function(one)
            except Exception:
                pass
        self.settle()

    def settle(self):
        assert obagent_otel.flush(60)
        pending = "SELECT count() AS n FROM oa_annotation WHERE inst_id = ''"
        wait_for(lambda: self._server.sql(pending) == [{"n": 0}])


@pytest.fixture
def shop(server):
    use(server)
    yield Production(server)
    obagent_otel.flush(60)
    config._reset()
