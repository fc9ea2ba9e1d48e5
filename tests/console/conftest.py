import pytest

from tests.support.server import Server
from tests.support.waiting import wait_for


@pytest.fixture(scope="session")
def server():
    """One server for all of the console's tests, which keep apart by their ids."""
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def send(server):
    """Stores a `Trace`, waits until each of its spans shows, and gives the address of its page."""

    def stored(trace):
        server.send(trace.request())
        path = f"/api/runs/{trace.id}/flat"

        def shown():
            answer = server.request("GET", path)
            flat = answer.json() if answer.status == 200 else {}
            kinds = {"instances": "inst_id", "flow_nodes": "node_id", "alerts": "alert_id"}
            kinds["context_spans"] = "span_id"
            return {row[column] for kind, column in kinds.items() for row in flat.get(kind, ())}

        finished = {span.id for span in trace.spans if "obagent.pending" not in span.attributes}
        wait_for(lambda: shown() >= finished, timeout_s=120, interval_s=0.2)
        return f"{server.url}/runs/{trace.id}"

    return stored
