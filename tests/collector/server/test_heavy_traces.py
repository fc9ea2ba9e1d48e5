"""A real server, and traces that are too heavy to settle in one piece or at all."""

import sys

import pytest

from obagent_collector.store.settling.worker import MAX_UNPLACED_TRACE_SPANS
from tests.bench.processes import peak_resident_mib
from tests.collector.server.traffic import new_id
from tests.support import wire
from tests.support.scenarios import agent_span, foreign_run
from tests.support.server import Server
from tests.support.spans import Trace, request_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def another_run_shows(server):
    other = foreign_run(Trace())
    server.send(other.request())
    return server.request("GET", f"/api/runs/{other.id}/flat").status == 200


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_thirty_tool_results_of_20_mb_are_settled_and_read_in_bounded_memory():
    trace = Trace()
    agent = agent_span(trace, "reader")
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "word " * 4_000_000}
    with Server() as server:
        server.send(trace.request())
        for _ in range(30):
            server.send(request_of([trace.span("read", agent, tool)]))
            trace.spans.pop()
        assert another_run_shows(server)
        calls = f"SELECT tool_calls FROM oa_run WHERE run_id = '{trace.id}'"
        wait_for(lambda: server.sql(calls) == [{"tool_calls": 30}], timeout_s=240, interval_s=1)
        nodes = server.get_json(f"/api/runs/{trace.id}/flat")["flow_nodes"]
        assert sum("too large" in "".join(node["problems"]) for node in nodes) == 30
        assert peak_resident_mib(server.process) < 1500


def test_a_trace_of_too_many_spans_is_shown_as_set_aside():
    trace_id, tool = new_id(), wire.attribute(b"gen_ai.operation.name", b"execute_tool")
    spans = (
        wire.span(trace_id, n + 1, b"" if n else tool) for n in range(MAX_UNPLACED_TRACE_SPANS + 1)
    )
    with Server() as server:
        server.send(wire.request(b"".join(spans)))
        assert another_run_shows(server)
        wait_for(
            lambda: server.sql("SELECT 1 FROM oa_unsettled_trace"), timeout_s=240, interval_s=1
        )
        assert server.metric("obagent_traces_set_aside") == 1
        assert b"1 trace is set aside" in server.request("GET", "/").data
        page = server.request("GET", f"/runs/{trace_id}", headers={"Accept": "text/html"})
        assert b"It has over 100,000 spans." in page.data
