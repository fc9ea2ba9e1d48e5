"""One collector against two, on a ClickHouse node of their own."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.bench import traffic
from tests.bench.figures import table
from tests.bench.ingest import SPANS_A_RUN, batches
from tests.bench.processes import cpu_s
from tests.support.clickhouse import Node
from tests.support.server import Server

SPANS = 20_000
SENDERS = 4
# Not a multiple of a run's spans, so some traces are split between the collectors.
BATCH = 510
# Long enough for each collector to look at its traces once more.
AFTERWARDS_S = 7


def measure(node, collectors):
    bodies = batches(SPANS, BATCH, traffic.foreign_run)
    processes = [each.process for each in collectors] + [node._process]
    count = "SELECT count() FROM obagent.oa_run WHERE llm_calls = 10 AND tool_calls = 9"
    runs = int(node.sql(count))
    before_s, started_s = [cpu_s(each) for each in processes], time.perf_counter()
    with ThreadPoolExecutor(SENDERS) as pool:
        list(
            pool.map(lambda n: collectors[n % len(collectors)].send(bodies[n]), range(len(bodies)))
        )
    wall_s = time.perf_counter() - started_s
    time.sleep(AFTERWARDS_S)
    *own_s, store_s = (cpu_s(each) - was for each, was in zip(processes, before_s, strict=True))
    assert int(node.sql(count)) == runs + SPANS // SPANS_A_RUN
    each_s = " and ".join(f"{seconds:.1f}" for seconds in own_s)
    return len(collectors), each_s, f"{store_s:.1f}", f"{SPANS / wall_s:,.0f}"


def main():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        node = stack.enter_context(Node(folder))
        two = [
            stack.enter_context(Server("--clickhouse", node.url, command="collector")) for _ in "ab"
        ]
        for collector in two:
            collector.send(batches(500, 500, traffic.foreign_run)[0])
        rows = [measure(node, two[:1]), measure(node, two)]
    header = ("Collectors", "CPU of each, s", "CPU of ClickHouse, s", "Spans per second")
    table(f"{SPANS:,} foreign spans on a server", header, rows)
