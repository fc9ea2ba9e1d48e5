"""Any order, batching and repetition of the same spans give the same rows."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from obagent_collector.prices import Prices
from obagent_collector.projection.rows import DAY_NS
from obagent_collector.projection.settling import SettledTrace
from obagent_collector.projection.steps import Projector
from tests.support.scenarios import MIDNIGHT_NS, agent_span, everything
from tests.support.spans import Trace
from tests.support.stores import all_rows, deliver, everywhere, new_store, settle

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def spans():
    return [span for trace in everything() for span in trace.decoded()]


@pytest.fixture(scope="module")
def delivered_once(spans):
    with new_store() as store:
        deliver(store, spans)
        rows = all_rows(store)
    empty = [view for view in rows if not rows[view]]
    assert empty == ["oa_unsettled_trace"], "the other views must have something to compare"
    return rows


@pytest.mark.parametrize("seed", range(2))
def test_shuffled_rebatched_and_repeated_spans_give_the_same_rows(
    empty_store, spans, delivered_once, seed
):
    chance = random.Random(seed)
    for table in ("spans", "steps", "runs", "instances", "annotations") if seed % 2 else ():
        everywhere(empty_store, "SYSTEM STOP MERGES {table}", table)
    sent = spans + chance.sample(spans, len(spans) // 3)
    chance.shuffle(sent)
    cuts = [0, *sorted(chance.sample(range(1, len(sent)), 4)), len(sent)]
    for start, end in itertools.pairwise(cuts):
        empty_store.write(sent[start:end])
        if chance.random() < 0.8:
            settle(empty_store)
    settle(empty_store)
    assert all_rows(empty_store) == delivered_once


def test_markers_after_their_spans_and_a_second_delivery_change_nothing(
    empty_store, spans, delivered_once
):
    markers = [span for span in spans if "obagent.pending" in span.attributes]
    deliver(empty_store, [span for span in spans if span not in markers], markers)
    # No settling: a repeat must do no harm even for a moment.
    empty_store.write(spans)
    assert all_rows(empty_store) == delivered_once


@st.composite
def any_trace(draw):
    """Spans of every sort with arbitrary links, stated or not, around a midnight."""
    trace = Trace("ab" * 16, MIDNIGHT_NS - 3 * 10**9)
    ids = [f"{n:016x}" for n in range(1, draw(st.integers(1, 9)) + 2)]
    for span_id in ids[:-1]:
        parent = draw(st.sampled_from([None, *ids]))
        start = draw(st.integers(0, 6))
        said = {
            "span_id": span_id,
            "start": start,
            "end": start + draw(st.integers(0, 3)),
            "scope": draw(st.sampled_from(["obagent_otel", "other"])),
            "error": draw(st.sampled_from([None, None, "failed"])),
            "run_id": draw(st.sampled_from([None, None, trace.id, "cd" * 16])),
            "caller": draw(st.sampled_from([None, None, *ids[:3]])),
            "seq": draw(st.sampled_from([None, 0])),
        }
        match draw(st.sampled_from(["plain", "module", "root", "agent", "llm", "tool"])):
            case "plain":
                span = trace.span("plain", parent, **said)
            case "module" | "root" as sort:
                span = trace.span("m", parent, module_key="m", run_root=sort == "root", **said)
            case "agent":
                span = agent_span(trace, "agent", parent, **said)
            case "llm":
                call = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5}
                span = trace.span("chat", parent, call, **said)
            case _:
                span = trace.span("t", parent, {"gen_ai.operation.name": "execute_tool"}, **said)
        if draw(st.booleans()):
            trace.marker(span)
    return trace.decoded()


def rows_after(batches):
    """What a replacing table holds after each batch is written and its trace settled."""
    projector, table, received = Projector(Prices()), {}, {}

    def insert(row):
        key = row["start_ns"] // DAY_NS, row["span_id"]
        version = [row.get(part, 0) for part in ("finished", "spans_read", "revision", "digest")]
        if key not in table or version >= table[key][0]:
            table[key] = version, row

    for batch in batches:
        for span in batch:
            received[span.span_id] = span
            for step in projector.project(span).steps:
                if step.is_placed:
                    insert(step.row)
        for row in SettledTrace([projector.project(s) for s in received.values()]).rows().steps:
            insert(row)
    return {key: row for key, (_, row) in table.items() if not row.get("deleted")}


@settings(max_examples=150)
@given(any_trace(), st.randoms(use_true_random=False))
def test_settling_any_trace_span_by_span_leaves_nothing_stale(spans, chance):
    at_once = rows_after([spans])
    assert rows_after([span] for span in chance.sample(spans * 2, 2 * len(spans))) == at_once
    assert len({span_id for _, span_id in at_once}) == len(at_once)
    modules = {row["span_id"]: row for row in at_once.values() if row["type"] == "module"}
    for row in at_once.values():
        if not row.get("is_placed") and not row.get("is_root"):
            assert modules[row["caller"]]["run_id"] == row["run_id"]
