"""The real OpenTelemetry Collector, with the configurations that we ship."""

import json
import os
import subprocess
import sys

import pytest
import urllib3

from tests.collector.server import traffic
from tests.support import wire
from tests.support.logs import event, logs_of
from tests.support.needs import ROOT
from tests.support.programs import run_python
from tests.support.server import Server
from tests.support.spans import Trace
from tests.support.waiting import free_port, wait_for

# Building the Collector on a machine with cold caches counts towards the first test.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

# Records without a pause. Each line on its input makes it flush, and say how far it has come.
STREAM = """
import select, sys
from obagent_otel import flush, observe

runs = 0
while True:
    with observe.run(sys.argv[1]), observe.module("step") as step:
        step.set_output(runs)
    runs += 1
    if select.select([sys.stdin], [], [], 0.01)[0]:
        order = sys.stdin.readline()
        print(flush(0.2 if order == "briefly\\n" else 120), runs, flush=True)
        if order in ("stop\\n", ""):
            break
"""


@pytest.fixture(scope="module")
def server():
    with Server(api_key="forward-key") as server:
        yield server


def tell(programs, order):
    """Whether each program's flush succeeded, and how many runs it has finished."""
    answers = []
    for program in programs:
        print(order, file=program.stdin, flush=True)
        delivered, runs = program.stdout.readline().split()
        answers.append((delivered == "True", int(runs)))
    return answers


def shipped(otelcol, server, queue_dir):
    """The command, environment and ports of the Collector that Compose runs."""
    ports = {name: free_port() for name in ("GRPC", "HTTP", "LANGFUSE", "LANGSMITH", "HEALTH")}
    env = {f"OTELCOL_{name}_ADDRESS": f"127.0.0.1:{port}" for name, port in ports.items()} | {
        "OBAGENT_API_KEY": "sender-key",
        "OTELCOL_FORWARD_URL": server.otlp_http_url,
        "OTELCOL_FORWARD_KEY": "forward-key",
        "OTELCOL_QUEUE_DIR": str(queue_dir),
    }
    return [otelcol, "--config", ROOT / "deploy/collector/config.yaml"], env, ports


def test_nothing_is_lost_when_our_server_and_then_the_collector_are_killed(
    otelcol, launch, server, tmp_path
):
    command, env, ports = shipped(otelcol, server, tmp_path)
    collector = launch(command, env, ports["HTTP"])
    keyless = urllib3.request(
        "POST", f"http://127.0.0.1:{ports['HTTP']}/v1/traces", json={}, timeout=120
    )
    assert keyless.status == 401

    def start(scheme):
        settings = {
            "OBAGENT_ENDPOINT": f"{scheme}://127.0.0.1:{ports[scheme.upper()]}",
            "OBAGENT_API_KEY": "sender-key",
            "OBAGENT_WAL_DIR": str(tmp_path / "wal"),
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-c", STREAM, scheme], env=os.environ | settings, **pipes
        )

    def stored():
        rows = server.sql(
            "SELECT ifNull(r.agent, '') AS agent, count() AS steps, uniqExact(i.output) AS outputs "
            "FROM oa_module_inst i JOIN oa_run r USING run_id "
            "WHERE i.module_key LIKE '%.step' AND i.status = 'success' AND r.status = 'success' "
            "GROUP BY agent"
        )
        return {row["agent"]: (row["steps"], row["outputs"]) for row in rows}

    with start("http") as over_http, start("grpc") as over_grpc:
        programs = [over_http, over_grpc]
        wait_for(lambda: len(stored()) == 2, timeout_s=120, interval_s=0.3)
        server.kill()
        # From here, only the Collector's disk has what it acknowledges.
        before = tell(programs, "flush")[0][1]
        wait_for(lambda: tell(programs, "flush")[0][1] > before + 20)
        assert all(delivered for delivered, _ in tell(programs, "flush"))
        collector.kill()
        collector.wait()
        assert not any(delivered for delivered, _ in tell(programs, "briefly"))
        launch(command, env, ports["HTTP"])
        server.start()
        (http_ok, http_runs), (grpc_ok, grpc_runs) = tell(programs, "stop")

    assert (http_ok, grpc_ok) == (True, True)
    expected = {"http": (http_runs, http_runs), "grpc": (grpc_runs, grpc_runs)}
    wait_for(lambda: stored() == expected, timeout_s=120, interval_s=0.3)


def test_other_sdks_and_log_records_pass_with_the_one_key(otelcol, launch, server, tmp_path):
    command, env, ports = shipped(otelcol, server, tmp_path)
    launch(command, env, ports["HTTP"])

    def post(port, path, request, headers):
        url, body = f"http://127.0.0.1:{ports[port]}{path}", request.SerializeToString()
        retries = urllib3.Retry(connect=8, backoff_factor=0.2)
        headers |= {"Content-Type": "application/x-protobuf"}
        return urllib3.request("POST", url, body=body, headers=headers, retries=retries).status

    def bearer(key):
        return {"Authorization": f"Bearer {key}"}

    # The paths and headers that Langfuse's and LangSmith's SDKs use.
    for port, path, headers in (
        (
            "LANGFUSE",
            "/api/public/otel/v1/traces",
            lambda key: urllib3.make_headers(basic_auth=f"obagent:{key}"),
        ),
        ("LANGSMITH", "/otel/v1/traces", lambda key: {"x-api-key": key}),
    ):
        trace = Trace()
        logs = logs_of(event(trace.llm(None, placed=False), "gen_ai.user.message", port))
        assert post(port, path, trace.request(), headers("wrong")) == 401
        assert post(port, path, trace.request(), headers("sender-key")) == 200
        assert post("HTTP", "/v1/logs", logs, bearer("wrong")) == 401
        assert post("HTTP", "/v1/logs", logs, bearer("sender-key")) == 200
        query = f"SELECT role FROM oa_message WHERE trace_id = '{trace.id}'"
        wait_for(lambda query=query: server.sql(query) == [{"role": "user"}], 60, interval_s=0.3)


def test_a_transform_rule_makes_modules_of_a_program_left_untouched(otelcol, launch, server):
    example, port = ROOT / "examples/otel/collector_transform", free_port()
    key = "--set=exporters.otlp_http.headers.authorization=Bearer forward-key"
    env = {"OTELCOL_HTTP_ADDRESS": f"127.0.0.1:{port}", "OBAGENT_ENDPOINT": server.url}
    launch([otelcol, "--config", example / "collector.yaml", key], env, port)
    run_python(example / "app.py", env={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}"})

    query = (
        "SELECT callee.module_key AS key, callee.slots AS slots, callee.output AS output "
        "FROM oa_flow_node node JOIN oa_module_inst callee ON callee.inst_id = node.callee_inst_id "
        "WHERE key LIKE 'helpdesk.step.%' ORDER BY node.seq"
    )
    wait_for(lambda: len(server.sql(query)) == 2, timeout_s=60, interval_s=0.3)
    classify, answer = server.sql(query)
    assert (classify["key"], classify["output"]) == ("helpdesk.step.classify", '"billing"')
    assert answer["key"] == "helpdesk.step.answer"
    assert json.loads(answer["slots"])[0]["value"] == "Where is my invoice?"


def test_one_request_of_over_a_hundred_thousand_spans_is_split_and_stored(
    otelcol, launch, tmp_path
):
    traces = [traffic.new_id() for _ in range(120)]
    body = wire.request(b"".join(wire.span(each, n + 1) for each in traces for n in range(1000)))
    with Server(api_key="forward-key", console_key="console-key") as server:
        command, env, ports = shipped(otelcol, server, tmp_path)
        launch(command, env, ports["HTTP"])
        url = f"http://127.0.0.1:{ports['HTTP']}/v1/traces"
        answer = server.request("POST", url, key="sender-key", headers=traffic.PROTOBUF, body=body)
        assert answer.status == 200
        wait_for(lambda: traffic.stored(server, *traces) == 120_000, timeout_s=300, interval_s=1)
        wait_for(lambda: server.metric("obagent_requests_accepted_total") >= 24)
