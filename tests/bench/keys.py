"""What checking keys adds to storing spans. Each step is timed by itself, since the difference
between two servers is lost among their merges."""

import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from obagent_collector.accounts.keys import Keys
from obagent_collector.accounts.labelling import Labeller
from obagent_collector.accounts.ownership import Claims, Ownership
from obagent_collector.accounts.roles import CONSOLE_KEY
from obagent_collector.decoding import decode_request
from obagent_collector.metadata import Metadata
from obagent_collector.settings import Settings
from obagent_collector.store import Store
from obagent_console.accounts.storage import Accounts, Grant
from tests.bench.figures import spread, table
from tests.bench.ingest import batches

REQUESTS, SPANS_A_REQUEST, PROJECTS = 40, 500, ["acme"]
FLOOR = "decoding, storing and settling"


async def measure(store, metadata, requests=REQUESTS):
    costs_ms = defaultdict(list)

    @contextmanager
    def timed(step):
        before_s = time.process_time()
        yield
        costs_ms[step].append((time.process_time() - before_s) * 1000)

    grant = Grant(role="sender", projects=PROJECTS)
    key = Accounts(metadata, CONSOLE_KEY, True).create_key("bench", grant)[1]
    keys, ownership = Keys(metadata, Settings(port=0)), Ownership(store)
    for body in batches(requests * SPANS_A_REQUEST, SPANS_A_REQUEST):
        keys.forget()
        for step in ("looking a key up, once in 2 s", "checking a key that is known"):
            with timed(step):
                await keys.sender({"authorization": f"Bearer {key}"})
        with timed(FLOOR):
            spans = decode_request(ExportTraceServiceRequest.FromString(body)).spans
        with timed("a project's key: labelling the spans"):
            assert all(map(Labeller(PROJECTS).label, spans))
        with timed("any key: noting whose the ids are"):
            ownership.record(claims := Claims(spans))
        with timed("a project's key: asking the store whose the ids are"):
            ownership.look_up([claims])
            assert not ownership.conflicts(claims, PROJECTS)
        with timed(FLOOR):
            store.write(spans)
            store.catch_up()
        costs_ms[FLOOR][-2:] = [sum(costs_ms[FLOOR][-2:])]
    return costs_ms


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Store.embedded(f"{folder}/store") as store,
        Metadata(f"sqlite:///{folder}/metadata") as metadata,
    ):
        store.migrate()
        metadata.migrate()
        costs_ms = asyncio.run(measure(store, metadata))
    floor_ms = statistics.median(costs_ms[FLOOR])
    rows = [
        [step, spread(found, 2), f"{statistics.median(found) / floor_ms:.2%}"]
        for step, found in costs_ms.items()
    ]
    table("Keys", ["Step", f"CPU ms for {SPANS_A_REQUEST} spans", "Share of storing"], rows)
