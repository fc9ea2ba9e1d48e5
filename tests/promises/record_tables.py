"""Keeps this version's tables as rows, which unlike a data directory can be put on a server.

Run `python -m tests.promises.record_tables` once for each release. The spans are the scenarios and
some odd ones, and the last write is not settled when the tables are read.
"""

import json
import lzma
from importlib.metadata import version

from obagent_collector.store import PUBLIC_VIEWS
from tests.promises.record import RELEASES
from tests.support.scenarios import MIDNIGHT_NS, SCENARIOS, declared_run, foreign_run
from tests.support.spans import Trace, decoded
from tests.support.stores import new_store, settle

RECEIVED_MS = MIDNIGHT_NS // 10**6 + 3_600_000


def rows(store, source):
    with store.client() as client:
        text = client.raw_query(f"SELECT * FROM {source}", fmt="JSONEachRow").decode()
    return [json.loads(line) for line in text.split("\n") if line]


def insert_rows(store, tables):
    for table, stored in tables.items():
        text = "\n".join(map(json.dumps, stored)).encode()
        with store.client() as client:
            client.raw_insert(table, insert_block=text or b" ", fmt="JSONEachRow")


def odd_run():
    trace = Trace(start_ns=0, resource={"obagent.project": "odd", "service.name": "a/b"})
    root = trace.root("odd.one", objective='"\\ \0 \u2028 😀', start=0, cut=["obagent.slots"])
    trace.module("odd.one.late", root, start=2**33, seq=2**62, view={"hide": ["x"]}, images=["u"])
    trace.span("by hand", root, module_key="odd.one.mine", ok=True, start=2, caller="nobody")
    trace.llm(root, {"gen_ai.response.time_to_first_chunk": 0.1}, withheld=True, start=3)
    trace.placed("note", root, note="a \\u0000 b", start=4)
    trace.annotation(root, "whole", name="good", score=1.0)
    return trace


def record(store):
    starts = (MIDNIGHT_NS - 600 * 10**9, MIDNIGHT_NS - 2_200_000_000)
    settled = [build(Trace(start_ns=ns)) for ns in starts for build in SCENARIOS] + [odd_run()]
    store.write(decoded([span for trace in settled for span in trace.spans]), RECEIVED_MS)
    settle(store)
    for build in (declared_run, foreign_run):
        store.write(build(Trace(start_ns=MIDNIGHT_NS)).decoded(), RECEIVED_MS)
    names = store.query(
        "SELECT name FROM system.tables "
        "WHERE database = currentDatabase() AND engine LIKE '%MergeTree'"
    )
    tables = {table["name"]: rows(store, table["name"]) for table in names}
    settle(store)
    return {"tables": tables, "views": {view: rows(store, view) for view in PUBLIC_VIEWS}}


if __name__ == "__main__":
    path = RELEASES / version("obagent-otel") / "tables.json.xz"
    with new_store() as opened:
        path.write_bytes(lzma.compress(json.dumps(record(opened)).encode()))
