"""The JSON of Jaeger's page and of its /api/traces, back into OTLP.

It undoes OpenTelemetry's mapping to Jaeger, which turns a span's kind, status and scope into tags,
its events into logs, and an array into JSON text.
"""

from collections import defaultdict
from decimal import Decimal
from typing import Any, Final

from obagent_semconv import attributes as oa
from obagent_semconv import json_text, otel, otlp_json
from obagent_semconv.otlp_json import Decoded

_Json = dict[str, Any]

_KINDS: Final = {"internal": 1, "server": 2, "client": 3, "producer": 4, "consumer": 5}
_STATUS_CODES: Final = {"OK": 1, "ERROR": 2}
_VALUE_FIELDS: Final = {
    "bool": "boolValue",
    "int64": "intValue",
    "float64": "doubleValue",
    "binary": "bytesValue",
}
# Nothing tells an array from a text that holds JSON, so arrays are known by their names' endings.
_ARRAYS: Final = (
    *(name for name, value_format in oa.FORMATS.items() if value_format == "string[]"),
    *(".finish_reasons", ".stop_sequences", ".stopSequences", ".tags", "ai.prompt.tools"),
)


def traces_in(document: _Json) -> list[_Json] | None:
    """None unless the document is an answer of Jaeger's with traces, or one trace out of it."""
    traces = document.get("data", [document])
    is_jaegers = isinstance(traces, list) and all(
        isinstance(trace, dict) and "traceID" in trace and isinstance(trace.get("spans"), list)
        for trace in traces
    )
    return traces if is_jaegers and (traces or "total" in document) else None


def read(traces: list[_Json]) -> Decoded:
    resources: list[_Json] = []
    rejections = []
    for trace in traces:
        processes: dict[str, _Json] = {}
        groups: dict[tuple[str, str, str], list[_Json]] = defaultdict(list)
        for span in trace["spans"]:
            try:
                process = span.get("process") or trace["processes"][span["processID"]]
                process_key = str(span.get("processID") or process)
                if process_key not in processes:
                    processes[process_key] = _resource(process)
                tags = _tags(span.get("tags"))
                scope = _take_scope(tags)
                converted = _span(span, tags)
            except KeyError:
                rejections.append("a Jaeger span lacks its ids, its times, its process or a key")
            except (TypeError, ValueError, AttributeError, ArithmeticError):
                rejections.append("a Jaeger span has a field of the wrong type")
            else:
                groups[process_key, *scope].append(converted)
        for (process_key, name, version), spans in groups.items():
            scope_spans = {"scope": {"name": name, "version": version}, "spans": spans}
            resources.append({"resource": processes[process_key], "scopeSpans": [scope_spans]})
    decoded = otlp_json.from_document({"resourceSpans": resources})
    return Decoded(decoded.request, rejections + decoded.rejections)


def _resource(process: _Json) -> _Json:
    service = {otel.SERVICE_NAME: {"value": process.get("serviceName")}}
    return {"attributes": _attributes(service | _tags(process.get("tags")))}


def _take_scope(tags: dict[str, _Json]) -> tuple[str, str]:
    former = _take(tags, "otel.library.name"), _take(tags, "otel.library.version")
    name, version = _take(tags, "otel.scope.name"), _take(tags, "otel.scope.version")
    return (name, version) if name else former


def _span(span: _Json, tags: dict[str, _Json]) -> _Json:
    ids = _ids(span)
    # Jaeger's own rule: the parent is a reference within the trace, and CHILD_OF goes first.
    references = sorted(span.get("references") or (), key=lambda r: r["refType"] != "CHILD_OF")
    links = [_ids(reference) for reference in references]
    parent = next((link for link in links if link["traceId"] == ids["traceId"]), None)
    code = _STATUS_CODES.get(_take(tags, "otel.status_code").upper(), 0)
    if "error" in tags and str(tags["error"].get("value")).lower() == "true":
        del tags["error"]
        code = _STATUS_CODES["ERROR"]
    start_ns = _nanoseconds(span["startTime"])
    return ids | {
        "parentSpanId": parent["spanId"] if parent else span.get("parentSpanID"),
        "name": span.get("operationName"),
        "kind": _KINDS.get(_take(tags, "span.kind"), 0),
        "traceState": _take(tags, "w3c.tracestate"),
        "startTimeUnixNano": start_ns,
        "endTimeUnixNano": start_ns + _nanoseconds(span["duration"]),
        "status": {"code": code, "message": _take(tags, "otel.status_description")},
        "attributes": _attributes(tags),
        "events": [_event(log) for log in span.get("logs") or ()],
        "links": [link for link in links if link is not parent],
    }


def _ids(holder: _Json) -> _Json:
    """Jaeger leaves out leading zeros."""
    return {"traceId": holder["traceID"].zfill(32), "spanId": holder["spanID"].zfill(16)}


def _event(log: _Json) -> _Json:
    fields = _tags(log.get("fields"))
    return {
        "name": _take(fields, "event"),
        "timeUnixNano": _nanoseconds(log["timestamp"]),
        "attributes": _attributes(fields),
    }


def _nanoseconds(microseconds: Any) -> Decimal:
    return Decimal(microseconds) * 1000


def _tags(tags: Any) -> dict[str, _Json]:
    return {tag["key"]: tag for tag in tags or ()}


def _take(tags: dict[str, _Json], key: str) -> str:
    return str(tags.pop(key, {}).get("value") or "")


def _attributes(tags: dict[str, _Json]) -> list[_Json]:
    return [{"key": key, "value": _value(key, tag)} for key, tag in tags.items()]


def _value(key: str, tag: _Json) -> _Json:
    value, field = tag.get("value"), _VALUE_FIELDS.get(tag.get("type", "").lower(), "stringValue")
    if field == "boolValue" and value in ("true", "false"):
        value = value == "true"
    elif key.endswith(_ARRAYS) and (texts := _texts(value)) is not None:
        return {"arrayValue": {"values": [{"stringValue": text} for text in texts]}}
    return {field: value}


def _texts(value: Any) -> list[str] | None:
    try:
        parsed = json_text.loads(value)
    except (TypeError, ValueError):
        return None
    return parsed if isinstance(parsed, list) and all(type(x) is str for x in parsed) else None
