"""`obagent collector` and `obagent console`, on ClickHouse's HTTP interface."""

import pytest

from tests.collector.server.traffic import PROTOBUF, new_id, run_bytes, send_grpc, stored
from tests.support.clickhouse import Node
from tests.support.server import Server
from tests.support.spans import Trace, request_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def clickhouse(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("clickhouse")) as node:
        yield node


@pytest.fixture(scope="module")
def collector(clickhouse):
    with Server("--clickhouse", clickhouse.url, command="collector") as running:
        yield running


@pytest.fixture(scope="module")
def console(clickhouse):
    with Server("--clickhouse", clickhouse.url, command="console") as running:
        yield running


def test_a_trace_split_between_two_collectors_is_one_run(clickhouse, collector, console):
    trace = Trace()
    module = trace.span("plan", module_key="plan")
    call = trace.llm(module, placed=False, input_tokens=5, output_tokens=1)
    with Server("--clickhouse", clickhouse.url, command="collector") as other:
        send_grpc(other, request_of([call]).SerializeToString())
    collector.send(request_of([module]))
    query = f"SELECT inst_id FROM oa_flow_node WHERE run_id = '{trace.id}' AND type = 'llm'"
    wait_for(lambda: console.sql(query) == [{"inst_id": module.id}])


def test_the_console_alone_stores_annotations_and_by_default_asks_no_model(collector, console):
    trace = Trace()
    call = trace.llm(trace.root())
    collector.send(trace.request())
    annotation = {"run_id": trace.id, "node_id": call.id, "name": "correct", "score": 1}
    assert (
        console.request("POST", "/api/annotations", json={"annotations": [annotation]}).status
        == 200
    )
    query = f"SELECT module_key, score FROM oa_annotation WHERE run_id = '{trace.id}'"
    assert console.sql(query) == [{"module_key": "acme.support", "score": 1}]
    refusal = console.request("POST", f"/api/runs/{trace.id}/calls/{call.id}/explain", json={})
    assert refusal.status == 403 and b"--allow-explain" in refusal.data
    assert b"Ask with your own key" in console.request("GET", f"/runs/{trace.id}").data


def test_each_half_does_only_its_own_job(collector, console):
    answer = console.request("POST", "/v1/traces", body=run_bytes(new_id()), headers=PROTOBUF)
    assert answer.status == 404 and b"obagent collector" in answer.data
    assert collector.request("GET", "/api/runs").status == 404


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("SELECT 'it''s 北京\\n' AS text; -- end", '"text":"it\'s 北京\\n"'),
        ("SELECT * FROM system.users", "outside the database"),
        ("SELECT 1 FORMAT CSV", "FORMAT and SETTINGS are not allowed"),
        ("SELECT * FROM numbers(100001)", "100,000 rows"),
        ("SELECT nothing_here FROM oa_run", "nothing_here"),
    ],
)
def test_user_sql_behaves_the_same_on_a_server(clickhouse, console, sql, said):
    text = console.request("POST", "/api/sql", json={"sql": sql}).data.decode()
    assert said in text and str(clickhouse.port) not in text


def test_while_the_store_is_down_everyone_is_told_to_retry(clickhouse, collector, console):
    body = run_bytes(trace_id := new_id())
    clickhouse.stop()
    answers = [
        collector.request("POST", "/v1/traces", body=body, headers=PROTOBUF),
        collector.request("GET", "/healthz"),
        console.request("GET", "/healthz"),
        console.request("GET", "/api/export"),
        console.request("POST", "/api/sql", json={"sql": "SELECT 1"}),
    ]
    clickhouse.start()
    assert [(each.status, each.headers.get("Retry-After")) for each in answers] == [(503, "2")] * 5
    collector.send(body)
    assert stored(console, trace_id) == 2 and console.get_json("/healthz") == {"status": "ok"}
    logs = collector.log + console.log
    assert "Cannot store spans" in logs and "Traceback" not in logs
    assert "p@ss" not in logs and "p%40ss" not in logs


def test_a_store_that_refuses_queries_is_unhealthy(clickhouse, collector):
    clickhouse.sql("DETACH TABLE obagent.migrations")
    status = collector.request("GET", "/healthz").status
    clickhouse.sql("ATTACH TABLE obagent.migrations")
    assert status == 503


def test_sigterm_stops_a_deletion_that_hangs_and_clickhouse_finishes_it(clickhouse):
    run_id = new_id()
    with Server("--clickhouse", f"{clickhouse.url}/hanging") as server:
        server.send(run_bytes(run_id))
        clickhouse.sql("SYSTEM STOP MERGES hanging.spans")
        path = "/api/delete?progress=true"
        answer = server.request("POST", path, json={"run_id": run_id}, preload_content=False)
        assert b"done" in answer.readline()
        wait_for(lambda: clickhouse.sql("SELECT 1 FROM system.mutations WHERE NOT is_done"))
        assert server.stop() == 0
        assert "Traceback" not in server.log
    clickhouse.sql("SYSTEM START MERGES hanging.spans")
    wait_for(lambda: clickhouse.sql("SELECT count() FROM hanging.spans") == "0")
