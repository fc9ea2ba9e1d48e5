"""Messages and evaluations that were sent as log records, through a real store."""

import gzip
import json
import random
from datetime import UTC, datetime

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from obagent_collector import otlp_lines
from obagent_collector.decoding import decode_request
from obagent_semconv import otlp_json, trace_files
from obagent_semconv.log_records import LogsReader
from tests.semconv.dialects.recorder.scenario import ANSWER, QUESTION, SYSTEM
from tests.semconv.dialects.recordings import FOLDER, spans_of
from tests.support.logs import event, logs_of
from tests.support.spans import Trace
from tests.support.stores import all_rows, deliver, new_store, pick, rows_of, settle

FORMS = ("per-message", "details", "no-content")


def carried(logs):
    request, rejections = LogsReader().read(logs)
    assert rejections == []
    return decode_request(request).spans


def recorded_logs(form):
    content = gzip.decompress((FOLDER / f"logs/{form}.logs.pb.gz").read_bytes())
    return ExportLogsServiceRequest.FromString(content)


@pytest.fixture(scope="module")
def spans():
    return [span for form in FORMS for span in spans_of(f"logs/{form}.pb.gz")]


@pytest.fixture(scope="module")
def records():
    return [span for form in FORMS for span in carried(recorded_logs(form))]


@pytest.fixture(scope="module")
def store(spans, records):
    with new_store() as store:
        deliver(store, spans, records)
        yield store


@pytest.fixture(scope="module")
def other_store():
    with new_store() as store:
        yield store


def context_of_last_call(store, trace_id):
    """The messages of the trace's last model call, and then its reply."""
    calls = store.query(
        "SELECT node_id, output FROM oa_flow_node WHERE trace_id = {id:String} AND type = 'llm' "
        "ORDER BY started_at",
        {"id": trace_id},
    )
    rows = store.query(
        "SELECT message FROM oa_message WHERE trace_id = {id:String} AND node_id = {node:String} "
        "ORDER BY position",
        {"id": trace_id, "node": calls[-1]["node_id"]},
    )
    return [json.loads(row["message"]) for row in rows] + json.loads(calls[-1]["output"] or "[]")


def said(messages):
    return [
        (message["role"], part.get("content") or part.get("response") or part["arguments"])
        for message in messages
        for part in message["parts"]
    ]


@pytest.mark.parametrize("form", FORMS[:2])
def test_a_call_has_the_messages_that_were_logged(store, form):
    trace_id = spans_of(f"logs/{form}.pb.gz")[0].trace_id
    messages = context_of_last_call(store, trace_id)
    assert said(messages) == [
        ("system", SYSTEM),
        ("user", QUESTION),
        ("assistant", {"city": "北京"}),
        ("assistant", {"symbol": "ACME"}),
        ("tool", "result of get_weather"),
        ("tool", "result of get_stock_price"),
        ("assistant", ANSWER),
    ]
    assert messages[3]["parts"][0]["id"] == "call_weather_1"


def test_events_without_content_make_no_empty_messages(store):
    assert context_of_last_call(store, spans_of("logs/no-content.pb.gz")[0].trace_id) == []


def test_records_add_no_steps_or_tokens_and_evaluations_are_annotations(store):
    runs = store.query("SELECT llm_calls, input_tokens FROM oa_run")
    assert pick(runs, "llm_calls", "input_tokens") == [(2, 303)] * 3
    assert store.query("SELECT * FROM oa_context") == []
    notes = store.query("SELECT name, score, text, module_key FROM oa_annotation")
    assert pick(notes, "name", "score", "text") == [("relevance", 0.75, "relevant")] * 3
    assert all(note["module_key"].endswith(".demo_agent") for note in notes)


def test_any_order_of_arrival_an_export_and_a_rebuild_give_the_same_rows(store, spans, records):
    expected = all_rows(store)
    shuffled = random.Random(1).sample(spans + records * 2, len(spans) + 2 * len(records))
    backup = b"".join(otlp_lines.write(batch) for batch in store.export())
    restored = decode_request(trace_files.LinesReader(backup, 1).read().request).spans
    for batches in ([records, spans], [shuffled[n::3] for n in range(3)], [restored]):
        with new_store() as other:
            deliver(other, *batches)
            assert all_rows(other) == expected
    list(store.reproject())
    settle(store)
    assert all_rows(store) == expected


def test_a_file_exporters_lines_of_logs_are_read(records):
    lines = b"\n".join(otlp_json.dumps(recorded_logs(form)) for form in FORMS)
    assert decode_request(trace_files.LinesReader(lines, 1).read().request).spans == records


def test_messages_with_one_time_keep_their_order_and_their_repeats(other_store):
    trace = Trace()
    call = trace.llm(None, placed=False)
    texts = ["go on", "go on", *map(str, range(12))]
    logs = logs_of(*(event(call, "gen_ai.user.message", {"content": text}) for text in texts))
    again = logs_of(*logs.resource_logs[0].scope_logs[0].log_records[:5])
    deliver(other_store, carried(logs), trace.decoded(), carried(again))
    assert said(context_of_last_call(other_store, trace.id)) == [("user", text) for text in texts]


def test_deleting_a_run_takes_its_records_and_leaves_its_neighbours(other_store):
    trace = Trace()
    roots = [trace.span("job", None, {"obagent.run_root": True}, module_key="job") for _ in "ab"]
    calls = [trace.llm(root, placed=False) for root in roots]
    logs = [
        event(call, "gen_ai.user.message", text) for call, text in zip(calls, "ab", strict=True)
    ]
    deliver(other_store, trace.decoded(), carried(logs_of(*logs)))
    first = rows_of(other_store, "oa_flow_node", trace)[0]
    assert (first["node_id"], other_store.delete_run(first["run_id"])) == (calls[0].id, 1)
    kept = [span.parent_id for span in other_store.trace(trace.id) if span.events]
    assert kept == [calls[1].id]
    assert said(context_of_last_call(other_store, trace.id)) == [("user", "b")]


def test_retention_takes_records_whose_span_never_came():
    trace = Trace()
    record = event(trace.llm(None, placed=False), "gen_ai.user.message", "private")
    with new_store() as store:
        deliver(store, carried(logs_of(record)))
        assert (len(store.trace(trace.id)), store.query("SELECT * FROM oa_run")) == (1, [])
        store.delete_before(datetime(2100, 1, 1, tzinfo=UTC))
        assert store.trace(trace.id) == []


@pytest.mark.parametrize(
    ("change", "attributes", "reason"),
    [
        ({"span_id": b""}, {"name": "a", "score.value": 1}, "outside any span"),
        ({}, {"name": "a"}, "neither a score nor a text"),
        ({}, {"score.value": 1}, "needs a name"),
        ({}, {"name": "a", "score.value": "high"}, "not a number"),
    ],
)
def test_an_event_that_cannot_be_kept_says_why(change, attributes, reason):
    named = {f"gen_ai.evaluation.{key}": value for key, value in attributes.items()}
    record = event(Trace().root(), "gen_ai.evaluation.result", None, named, **change)
    request, (rejection,) = LogsReader().read(logs_of(record))
    assert reason in rejection and not request.resource_spans
