"""Reads through the HTTP API of a real `obagent serve`, on 1 and on 10 million spans."""

import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from datetime import timedelta
from urllib.parse import urlencode

from tests.bench import generator
from tests.bench.figures import spread, table
from tests.bench.floor import Floor
from tests.bench.processes import cpu_s, cpu_when_quiet_s, peak_resident_mib
from tests.support.server import Server
from tests.support.spans import request_of

ROUNDS = 11
DAYS = {"1 million": 10, "10 million": 100}
MODULE = "acme.support.plan"


def run_of_200(server, days_ago):
    """A different one for each round, since the server keeps the last few runs that it read."""
    day = generator.DAY - timedelta(days=days_ago % 10)
    [row] = server.sql(
        f"SELECT run_id FROM oa_run WHERE toDate(started_at) = '{day:%F}' "
        f"AND instances + llm_calls + tool_calls = 200 "
        f"ORDER BY run_id LIMIT 1 OFFSET {days_ago // 10}"
    )
    return row["run_id"]


def reads(run_id):
    """By name: the path, and what the answer must hold."""
    day = {"since": f"{generator.DAY - timedelta(days=3):%F}"}
    day["until"] = f"{generator.DAY - timedelta(days=2):%F}"

    def listed(count, **query):
        # A search that ran out of time says how far it came.
        path = f"/api/runs?{urlencode(query)}"
        return path, lambda found: len(found["runs"]) == count and not found["searched_to"]

    return {
        "One run of 200 spans": (
            f"/api/runs/{run_id}/flat",
            lambda found: len(found["flow_nodes"]) == 199,
        ),
        "The run list, by agent and status": listed(50, agent="support", status="failed"),
        "The run list, by module": listed(50, module=MODULE),
        "The run list, by a rare user": listed(50, user="user-7"),
        "The run list as a page": ("/", lambda page: page.count("/runs/") >= 50),
        "Its charts, over all time": ("/run-charts", lambda page: "<svg" in page),
        "A module's versions": (f"/api/versions?key={MODULE}", lambda it: it["versions"][1]),
        "A comparison": (f"/api/compare?key={MODULE}", lambda it: it["a"]["compared"] == 5000),
        "Search of one day, for a common word": listed(50, q="exception", **day),
        "Search of one day, for an absent word": listed(0, q="zeppelin", **day),
    }


def timed(server, path, is_right):
    """Milliseconds on the clock, and of the server's CPU."""
    before_s, started_s = cpu_s(server.process), time.perf_counter()
    reply = server.request("GET", path)
    wall_s = time.perf_counter() - started_s
    used_s = cpu_s(server.process) - before_s
    assert reply.status == 200, reply.data
    assert is_right(reply.json() if path.startswith("/api/") else reply.data.decode()), path
    return wall_s * 1000, used_s * 1000


def floor_with_a_day(stack):
    """The floor, and the ids of its traces of 200 spans."""
    floor = stack.enter_context(Floor(stack.enter_context(tempfile.TemporaryDirectory())))
    sizes = Counter()
    for spans in generator.first_day():
        floor.store([request_of(spans).SerializeToString()])
        sizes.update(span.proto.trace_id.hex() for span in spans)
    cpu_when_quiet_s(floor.process)
    return floor, [trace_id for trace_id, size in sizes.items() if size == 200]


def floor_ms(floor, trace_id):
    before_s = cpu_s(floor.process)
    assert floor.read(trace_id) == 200
    return (cpu_s(floor.process) - before_s) * 1000


def api(servers, floor, trace_ids):
    run_ids = [[run_of_200(server, turn) for server in servers] for turn in range(1 + ROUNDS)]
    samples, bare = {name: [[] for _ in servers] for name in reads("")}, []
    for turn, trace_id in zip(run_ids, trace_ids, strict=False):
        bare.append(floor_ms(floor, trace_id))
        for place, (server, run_id) in enumerate(zip(servers, turn, strict=True)):
            for name, (path, is_right) in reads(run_id).items():
                samples[name][place].append(timed(server, path, is_right))
    # The first round only warms up.
    bare_ms = statistics.median(bare[1:])
    rows = [("The floor: one query for a trace's 200 rows", spread(bare[1:]), "", "1", "")]
    for name in samples:
        (_, small), (wall, large) = (zip(*each[1:], strict=True) for each in samples[name])
        of_floor = " and ".join(f"{statistics.median(ms) / bare_ms:.1f}" for ms in (small, large))
        wall_ms = f"{statistics.median(wall):,.0f}"
        rows.append((name, spread(small, 0), spread(large, 0), of_floor, wall_ms))
    sizes = (f"{size}, CPU ms" for size in DAYS)
    header = ("Read", *sizes, "Times the floor", "10 million, ms on the clock")
    table(f"Reads, over {ROUNDS} rounds", header, rows)
    return run_ids[0][-1]


def main():
    folders = [generator.data_dir(days) for days in DAYS.values()]
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(data_dir=folder)) for folder in folders]
        for server in servers:
            stack.callback(server.stop)
            cpu_when_quiet_s(server.process)
        run_id = api(servers, *floor_with_a_day(stack))
        resident_mib = peak_resident_mib(servers[-1].process)
    read = generator.rows_read(folders[-1], f"SELECT * FROM oa_flow_node WHERE run_id = '{run_id}'")
    rows = [
        ("Rows that `SELECT * FROM oa_flow_node WHERE run_id = …` reads", f"{read:,}"),
        ("Peak resident memory", f"{resident_mib:,.0f} MiB"),
    ]
    table("On 10 million spans", ("", "Measured"), rows)
