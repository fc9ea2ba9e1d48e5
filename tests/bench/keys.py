"""What a named key adds to the cost of storing spans, on one server and in turns."""

from tests.bench.figures import spread, table
from tests.bench.ingest import batches
from tests.bench.processes import cpu_s, cpu_when_quiet_s
from tests.support.server import Server

ROUNDS = 12
SPANS_A_ROUND = 10_000
BATCH = 500
PROJECT = "acme"


def main():
    with Server(api_key="send-0123456789abcdef") as server:

        def named(name, projects):
            wanted = {"name": name, "role": "sender", "projects": projects}
            return server.request("POST", "/api/keys", json=wanted).json()["key"]

        def cost_ms(key):
            server.api_key, bodies = key, batches(SPANS_A_ROUND, BATCH)
            before_s = cpu_s(server.process)
            for body in bodies:
                assert not server.send(body).partial_success.rejected_spans
            server.sql("SELECT count() FROM oa_run")
            return (cpu_when_quiet_s(server.process) - before_s) * 1000

        keys = {
            "`OBAGENT_API_KEY`": server.api_key,
            "a named key, on every project": named("all", None),
            "a project's key": named("one", [PROJECT]),
        }
        cost_ms(server.api_key)
        costs = {label: [] for label in keys}
        for turn in range(ROUNDS):
            # Each goes first as often, since merges grow with the store.
            for label in (list(keys) * 2)[turn % 3 :][:3]:
                costs[label].append(cost_ms(keys[label]))
    floor = next(iter(costs.values()))
    rows = [
        [label, spread(found, 0), spread([a / b for a, b in zip(found, floor, strict=True)], 3)]
        for label, found in costs.items()
    ]
    table("Keys", ["Key", f"CPU ms for {SPANS_A_ROUND:,} spans", "Ratio in the same round"], rows)
