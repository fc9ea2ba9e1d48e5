"""What judging 10,000 instances does to ingest and to pages: before, meanwhile and afterwards."""

import json
import statistics
import time

from tests.bench.figures import table
from tests.bench.processes import cpu_s, cpu_when_quiet_s
from tests.support.judge_model import JudgeModel
from tests.support.server import Server
from tests.support.spans import Trace, request_of
from tests.support.waiting import wait_for

INSTANCES = 10_000
KEY = "acme.support.reply"
TURNS = 15


def runs(count, project="acme", version="a"):
    spans = []
    for number in range(count):
        trace = Trace()
        top = trace.root(f"{project}.support", objective="Help")
        slots = [{"key": "ticket", "name": "Ticket", "value": f"Where is order {trace.id}?"}]
        output = json.dumps("fine" if number % 5 else "bad")
        details = {"slots": slots, "output": output, "fingerprint": version * 32}
        trace.module(f"{project}.support.reply", top, kind="llm", **details)
        spans += trace.spans
    return request_of(spans), trace.id


def timed(action):
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def actions(server, run_id):
    def page(path):
        def get():
            assert server.request("GET", path).status == 200

        return get

    batches = iter([runs(50, "other")[0].SerializeToString() for _ in range(TURNS)])
    return {
        "Ingest of 100 spans": lambda: server.send(next(batches)),
        "The run list": page("/"),
        "A run": page(f"/runs/{run_id}"),
        "The registry": page("/modules"),
        "The module": page(f"/modules/{KEY}"),
        "Its comparison": page(f"/compare?key={KEY}"),
    }


def latencies(server, run_id, twin, twin_run_id):
    """Each against the same on a twin that has no judge, turn by turn, under the same load."""
    ours, theirs = actions(server, run_id), actions(twin, twin_run_id)
    times = {name: ([], []) for name in ours}
    for _ in range(TURNS):
        for name, (here, there) in times.items():
            here.append(timed(ours[name]))
            there.append(timed(theirs[name]))
    return {name: tuple(map(statistics.median, both)) for name, both in times.items()}


def fill(server):
    for part in range(INSTANCES // 500):
        request, run_id = runs(500, version="ab"[part >= INSTANCES // 1000])
        server.send(request)
    cpu_when_quiet_s(server.process, 600)
    return run_id


def main():
    with JudgeModel() as model, Server("--allow-models", env=model.env) as server, Server() as twin:
        pair = server, fill(server), twin, fill(twin)
        before = latencies(*pair)
        judge = {"module_key": KEY, "name": "good", "rubric": "task_completed", "is_on": True}
        judge |= {"model": "openai:gpt-4o-mini", "daily_calls": 2 * INSTANCES}
        began_s, began_cpu_s = time.monotonic(), cpu_s(server.process) - cpu_s(twin.process)
        server.request("PUT", "/api/judges", json=judge)
        wait_for(lambda: len(model.asked) > 100, timeout_s=300)
        meanwhile = latencies(*pair)
        assert len(model.asked) < INSTANCES, "it ended before the pages were timed"
        while server.get_json("/api/judges")["judges"][0]["scored"] < INSTANCES:
            time.sleep(5)
        took_s = time.monotonic() - began_s
        spent_s = cpu_when_quiet_s(server.process, 600) - cpu_s(twin.process) - began_cpu_s
        assert len(model.asked) == INSTANCES
        after = latencies(*pair)
    rows = [
        (name, *("{:.0f} / {:.0f}".format(*when[name]) for when in (before, meanwhile, after)))
        for name in before
    ]
    title = f"Median ms, with a judge of {INSTANCES:,} instances / on a twin with none"
    table(title, ("", "Before", "Meanwhile", "Afterwards"), rows)
    print(f"It took {took_s:.0f} s, and {1000 * spent_s / INSTANCES:.1f} ms of CPU an instance.")
