"""One trace in each form that people download, and the files that are taken for one."""

import gzip
import json

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st

from obagent_collector.decoding import decode_request
from obagent_semconv import otlp_json, trace_files
from tests.support.downloads import DOWNLOADS, jaeger, otlp

TRACE_ID = "00" + "4b" * 15


def read(content):
    content = content if isinstance(content, bytes) else json.dumps(content).encode()
    return trace_files.LinesReader(content, 1).read()


def spans(decoded):
    assert decoded.rejections == []
    found = sorted(decode_request(decoded.request).spans, key=lambda span: span.span_id)
    return [(span, span.origin.resource, span.origin.scope_name) for span in found]


@pytest.mark.parametrize("form", DOWNLOADS)
def test_a_download_gives_the_spans_that_were_sent(form):
    sent = spans(otlp_json.from_document(otlp(TRACE_ID)))
    body = json.dumps(DOWNLOADS[form](TRACE_ID), indent=2).encode()
    assert len(sent) == 2
    assert spans(read(body)) == sent
    assert spans(trace_files.loads(body)) == sent


def test_ids_in_base64_are_read():
    request = otlp_json.from_document(otlp(TRACE_ID)).request
    assert read(json_format.MessageToDict(request)) == (request, [])


def test_a_broken_span_of_jaegers_costs_itself():
    document = jaeger(TRACE_ID)
    del document["data"][0]["spans"][0]["startTime"]
    request, rejections = read(document)
    assert [span.name for span in decode_request(request).spans] == ["chat gpt-4o"]
    assert len(rejections) == 1 and "lacks its ids, its times" in rejections[0]


@given(
    st.data(), st.sampled_from([None, 1, -1.5, 1e300, True, "", "x", "NaN", [], [1], {}, {"a": 1}])
)
def test_any_value_in_any_place_of_jaegers_is_read_rejected_or_refused(data, replacement):
    document = jaeger(TRACE_ID)
    places = [(document, "data")]
    for container, key in places:
        if isinstance(child := container[key], dict | list):
            keys = child if isinstance(child, dict) else range(len(child))
            places += [(child, each) for each in keys]
    container, key = data.draw(st.sampled_from(places))
    container[key] = replacement
    try:
        request, _ = read(document)
    except otlp_json.NotOtlp as refusal:
        assert str(refusal).startswith("Line 1")
    else:
        assert len(decode_request(request).spans) <= 2


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ([{"traceId": "ab", "id": "cd", "name": "get", "timestamp": 1}], "Zipkin's JSON"),
        ({"name": "chat", "context": {"trace_id": "0xab"}}, "console exporter"),
        ({"traces": [{"traceID": "ab", "rootServiceName": "shop"}]}, "search result of Tempo's"),
        ({"data": None, "total": 0, "errors": [{"code": 404}]}, "Jaeger's that holds no trace"),
        ({"trace": {"id": "ab"}, "observations": []}, "Langfuse"),
        ({"runs": [{"id": "ab", "run_type": "llm"}]}, "LangSmith"),
        ({"info": {}, "data": {"spans": []}}, "MLflow"),
        ({"messages": [{"role": "user", "content": "hi"}]}, "a chat message"),
        ({"spans": [{"name": "chat"}]}, "JSON, but not OTLP"),
        (gzip.compress(b"{}"), "gzip. Expand it"),
        (b"PAR1\x15\x04\xff", "Parquet"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (b'"id","name","latency"\r\n', "CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_refused_by_its_name(content, name):
    with pytest.raises(otlp_json.NotOtlp, match=name):
        read(content)
