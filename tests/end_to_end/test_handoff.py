"""One run across a caller, a service over HTTP and a task that runs after the caller has gone."""

import subprocess
import sys

import pytest

from tests.support.programs import run_python
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

PRELUDE = """
import http.server, json, sys, urllib.request
from obagent_otel import observe

def spend(module, tokens):
    module.record_llm(content="ok", payload="hi", input_tokens=tokens, output_tokens=1)
"""
SERVICE = """
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with observe.run("billing", project="handed", handoff=self.headers):
            with observe.module("charge") as charge:
                spend(charge, 20)
        self.send_response(204)
        self.end_headers()

service = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(service.server_port, flush=True)
service.handle_request()
"""
CALLER = """
labels = {"metadata": {"tier": "gold", "user_id": "u7"}, "tags": ["beta"]}
with observe.run("shop", project="handed", **labels), observe.module("order") as order:
    spend(order, 100)
    url = f"http://127.0.0.1:{sys.argv[1]}"
    urllib.request.urlopen(urllib.request.Request(url, headers=observe.handoff()))
    order.record_note("charged")
    print(json.dumps(observe.handoff()))
"""
TASK = """
for attempt in range(2):
    with observe.run("mailer", project="handed", handoff=json.loads(sys.argv[1])):
        spend(observe.current(), 3)
"""


def test_three_processes_give_one_run(server):
    command = [sys.executable, "-c", PRELUDE + SERVICE]
    with subprocess.Popen(command, env=server.env, stdout=subprocess.PIPE, text=True) as service:
        try:
            port = service.stdout.readline().strip()
            message = run_python("-c", PRELUDE + CALLER, port, env=server.env).stdout
            assert service.wait(60) == 0
        finally:
            service.kill()
    run_python("-c", PRELUDE + TASK, message, env=server.env)

    def runs():
        return server.sql(
            "SELECT run_id, agent, status, user_id, metadata, tags, llm_calls, input_tokens "
            "FROM oa_run WHERE project = 'handed'"
        )

    wait_for(lambda: [run["input_tokens"] for run in runs()] == [126])
    (run,) = runs()
    run_id = run.pop("run_id")
    assert run == {
        "agent": "shop",
        "status": "success",
        "user_id": "u7",
        "metadata": {"tier": "gold"},
        "tags": ["beta"],
        "llm_calls": 4,
        "input_tokens": 126,
    }
    steps = server.sql(
        "SELECT name, problems FROM oa_flow_node WHERE inst_id IN (SELECT inst_id FROM "
        f"oa_module_inst WHERE run_id = '{run_id}' AND module_key = 'handed.shop.order') "
        "ORDER BY seq"
    )
    assert [step["name"] for step in steps] == ["chat", "billing", "note", "mailer", "mailer"]
    assert not any(step["problems"] for step in steps)
    assert server.request("GET", f"/runs/{run_id}").data.count(b"handed.mailer") >= 2
