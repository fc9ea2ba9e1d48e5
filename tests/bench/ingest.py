"""What storing a span costs a real `obagent serve`, beside the floor and Phoenix."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from obagent_collector.store import Store
from tests.bench import traffic
from tests.bench.figures import spread, table
from tests.bench.floor import Floor
from tests.bench.phoenix import Phoenix
from tests.bench.processes import cpu_s, cpu_when_quiet_s, peak_resident_mib
from tests.support.needs import ROOT
from tests.support.server import Server
from tests.support.spans import request_of
from tests.support.waiting import wait_for

ROUNDS = 3
SPANS_A_ROUND = 20_000
# At its rate, a whole round would take Phoenix minutes.
PHOENIX_SPANS_A_ROUND = 500
PHOENIX_ROUNDS = 3
SPANS_A_RUN = 20
SAMPLES = 20
IDLE_S = 10
# Each line is a run, and its answer the run's id and the moment at which it ended.
_SDK_PROGRAM = """
import sys, time
from obagent_otel import observe
for _ in sys.stdin:
    with observe.run(agent="latency", objective="Be seen") as run:
        pass
    print(run.run_id, time.time(), flush=True)
"""

chance = random.Random(0)


def batches(total, size, build=traffic.module_run):
    runs = (build(chance, SPANS_A_RUN) for _ in range(total // SPANS_A_RUN))
    spans = [span for run in runs for span in run.spans]
    return [request_of(spans[at : at + size]).SerializeToString() for at in range(0, total, size)]


def measured(process, spans, store_them):
    """Spans per CPU second, with the merges that follow, and per second until they can be read."""
    before_s, started_s = cpu_s(process), time.perf_counter()
    store_them()
    wall_s = time.perf_counter() - started_s
    return spans / (cpu_when_quiet_s(process) - before_s), spans / wall_s


def into_server(server, bodies, senders):
    """The count at the end makes the server derive every row within the time that is measured."""

    def count():
        return server.sql("SELECT count() AS n FROM oa_run")[0]["n"]

    def store_them():
        with ThreadPoolExecutor(senders) as pool:
            list(pool.map(server.send, bodies))
        assert count() == before + SPANS_A_ROUND // SPANS_A_RUN

    before = count()
    return measured(server.process, SPANS_A_ROUND, store_them)


def into_floor(floor, bodies):
    def store_them():
        assert floor.store(bodies) == SPANS_A_ROUND

    return measured(floor.process, SPANS_A_ROUND, store_them)


def into_phoenix(phoenix, body):
    expected = phoenix.count() + PHOENIX_SPANS_A_ROUND

    def store_them():
        phoenix.send(body)
        wait_for(lambda: phoenix.count() == expected, timeout_s=180)

    return measured(phoenix.process, PHOENIX_SPANS_A_ROUND, store_them)


def program(stack, *arguments, env=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, *arguments], cwd=ROOT, env=env, **pipes)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def throughput(server, scratch):
    """Prints the table, and gives the size of a span on the wire."""
    rounds = []
    with Floor(scratch / "floor") as floor:
        for _ in range(1 + ROUNDS):
            large, small = batches(SPANS_A_ROUND, 500), batches(SPANS_A_ROUND, 10)
            foreign = batches(SPANS_A_ROUND, 500, traffic.foreign_run)
            bare, bare_foreign = into_floor(floor, large), into_floor(floor, foreign)
            rounds.append(
                {
                    "The floor": (bare, bare),
                    "Ours, 4 senders, batches of 500": (into_server(server, large, 4), bare),
                    "Ours, 200 senders, batches of 10": (into_server(server, small, 200), bare),
                    "Foreign, 4 senders, batches of 500": (
                        into_server(server, foreign, 4),
                        bare_foreign,
                    ),
                }
            )
    rows = []
    for name in rounds[0]:
        # The first round only warms up.
        rates, floors = zip(*(each[name] for each in rounds[1:]), strict=True)
        per_cpu, per_second = zip(*rates, strict=True)
        of_floor = [ours / theirs for ours, (theirs, _) in zip(per_cpu, floors, strict=True)]
        rows.append((name, spread(per_cpu, 0), spread(of_floor, 2), spread(per_second, 0)))
    header = ("", "Spans per CPU second", "Of the floor", "Spans per second")
    table(f"Throughput, over {ROUNDS} rounds", header, rows)
    return sum(map(len, large)) / SPANS_A_ROUND


def beside_phoenix(server, scratch):
    ratios = []
    with Phoenix(scratch / "phoenix") as phoenix:
        for _ in range(1 + PHOENIX_ROUNDS):
            bodies = batches(SPANS_A_ROUND, 500)
            ratios.append(into_server(server, bodies, 4)[0] / into_phoenix(phoenix, bodies[0])[0])
    return ratios[1:]


def seconds_until_shown(server, run_id, since_s):
    sql = f"SELECT 1 FROM oa_module_inst WHERE run_id = '{run_id}' AND is_root AND finished"
    wait_for(lambda: server.sql(sql), interval_s=0.02)
    return time.time() - since_s


def delays(server, scratch):
    visible_s, settled_s = [], []
    with ExitStack() as stack:
        home = {"OBAGENT_HOME": str(scratch / "home")}
        sdk = program(stack, "-c", _SDK_PROGRAM, env=server.env | home)
        for _ in range(SAMPLES):
            print(file=sdk.stdin, flush=True)
            run_id, ended_s = sdk.stdout.readline().split()
            visible_s.append(seconds_until_shown(server, run_id, float(ended_s)))
            foreign, sent_s = traffic.foreign_run(chance), time.time()
            server.send(foreign.request())
            settled_s.append(seconds_until_shown(server, foreign.id, sent_s))
    return visible_s, settled_s


def idle_share(server):
    before_s = cpu_when_quiet_s(server.process)
    time.sleep(IDLE_S)
    return (cpu_s(server.process) - before_s) / IDLE_S


def seconds_to_ready(server):
    started_s = time.perf_counter()
    server.start().get_json("/healthz")
    return time.perf_counter() - started_s


def bytes_a_span(data_dir):
    with Store.embedded(data_dir) as store:
        [stored] = store.query("SELECT count() AS spans FROM spans")
        tables = store.query(
            "SELECT table, sum(bytes_on_disk) AS bytes FROM system.parts "
            "WHERE active AND database = currentDatabase() GROUP BY table ORDER BY bytes DESC"
        )
    return {each["table"]: each["bytes"] / stored["spans"] for each in tables}


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def main():
    with tempfile.TemporaryDirectory(prefix="obagent-bench-") as folder, ExitStack() as stack:
        scratch = Path(folder)
        server = Server(data_dir=scratch / "data")
        first_start_s = seconds_to_ready(server)
        stack.push(server)
        wire_bytes = throughput(server, scratch)
        resident_mib = peak_resident_mib(server.process)
        visible_s, settled_s = delays(server, scratch)
        of_phoenix = beside_phoenix(server, scratch)
        idle = idle_share(server)
        server.stop()
        later_start_s = seconds_to_ready(server)
        server.stop()
        sizes = bytes_a_span(server.data_dir)
    largest = ", ".join(f"`{name}` {size:,.0f}" for name, size in list(sizes.items())[:3])
    rows = [
        ("Spans per CPU second, in times those of Phoenix", spread(of_phoenix, 0)),
        ("From the end of an SDK run until it is visible, p95", f"{p95(visible_s):.2f} s"),
        ("From sending a foreign trace until it is settled, p95", f"{p95(settled_s):.2f} s"),
        ("Peak resident memory under the load above", f"{resident_mib:,.0f} MiB"),
        ("CPU when idle", f"{idle:.1%} of a core"),
        ("Ready, on a new directory", f"{first_start_s:.1f} s"),
        ("Ready, with those spans stored", f"{later_start_s:.1f} s"),
        ("Bytes of a span on the wire", f"{wire_bytes:,.0f}"),
        ("Bytes of a span on disk", f"{sum(sizes.values()):,.0f} ({largest})"),
    ]
    table("Delay, memory and disk", ("", "Measured"), rows)
