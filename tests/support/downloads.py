"""An agent with one failed model call, as it was sent and as Jaeger and Tempo give it back."""

from google.protobuf import json_format

from obagent_semconv import otlp_json

START_US = 1_790_000_000_000_000
AGENT, CALL, ELSEWHERE = "00000000000000a1", "b2" * 8, "c3" * 16


def otlp(trace_id):
    def pairs(values):
        fields = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
        return [
            {"key": key, "value": value if type(value) is dict else {fields[type(value)]: value}}
            for key, value in values.items()
        ]

    def span(span_id, name, offset_us, attributes, **more):
        start_ns = (START_US + offset_us) * 1000
        times = {"startTimeUnixNano": str(start_ns), "endTimeUnixNano": str(start_ns + 5_000_000)}
        ids = {"traceId": trace_id, "spanId": span_id}
        return ids | times | {"name": name, "attributes": pairs(attributes)} | more

    agent = span(
        AGENT,
        "invoke_agent guide",
        0,
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "guide"},
        kind=1,
        links=[{"traceId": ELSEWHERE, "spanId": CALL}],
    )
    call = span(
        CALL,
        "chat gpt-4o",
        7,
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.usage.input_tokens": 120,
            "gen_ai.request.temperature": 0.5,
            "gen_ai.request.stream": True,
            "gen_ai.response.finish_reasons": {"arrayValue": {"values": [{"stringValue": "stop"}]}},
            "gen_ai.system_instructions": '["北京 ☀"]',
        },
        parentSpanId=AGENT,
        kind=3,
        status={"code": 2, "message": "too slow"},
        events=[
            {
                "name": "exception",
                "timeUnixNano": str((START_US + 9) * 1000),
                "attributes": pairs({"exception.type": "Timeout"}),
            }
        ],
    )
    resource = {"attributes": pairs({"service.name": "shop", "service.version": "1.2"})}
    return {
        "resourceSpans": [
            {"resource": resource, "scopeSpans": [{"scope": scope, "spans": [each]}]}
            for scope, each in (({"name": "agents"}, agent), ({"name": "a", "version": "2"}, call))
        ]
    }


def jaeger(trace_id):
    def tags(values):
        types = {str: "string", int: "int64", float: "float64", bool: "bool"}
        return [{"key": k, "type": types[type(v)], "value": v} for k, v in values.items()]

    short_id = trace_id.lstrip("0")
    shared = {"traceID": short_id, "duration": 5000, "processID": "p1", "warnings": None}
    agent = {
        "spanID": "a1",
        "operationName": "invoke_agent guide",
        "references": [{"refType": "FOLLOWS_FROM", "traceID": ELSEWHERE, "spanID": CALL}],
        "startTime": START_US,
        "tags": tags(
            {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": "guide",
                "otel.library.name": "agents",
                "span.kind": "internal",
            }
        ),
        "logs": [],
    }
    call = {
        "spanID": CALL,
        "operationName": "chat gpt-4o",
        "references": [{"refType": "CHILD_OF", "traceID": short_id, "spanID": "a1"}],
        "startTime": START_US + 7,
        "tags": tags(
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.usage.input_tokens": 120,
                "gen_ai.request.temperature": 0.5,
                "gen_ai.request.stream": True,
                "gen_ai.response.finish_reasons": '["stop"]',
                "gen_ai.system_instructions": '["北京 ☀"]',
                "otel.scope.name": "a",
                "otel.scope.version": "2",
                "span.kind": "client",
                "error": True,
                "otel.status_code": "ERROR",
                "otel.status_description": "too slow",
            }
        ),
        "logs": [
            {
                "timestamp": START_US + 9,
                "fields": tags({"event": "exception", "exception.type": "Timeout"}),
            }
        ],
    }
    trace = {
        "traceID": short_id,
        "spans": [shared | agent, shared | call],
        "processes": {"p1": {"serviceName": "shop", "tags": tags({"service.version": "1.2"})}},
    }
    return {"data": [trace], "total": 0, "limit": 0, "offset": 0, "errors": None}


def tempo(trace_id):
    """With ids in base64, and enums by name."""
    request = otlp_json.from_document(otlp(trace_id)).request
    return {"batches": json_format.MessageToDict(request)["resourceSpans"]}


def grafana(trace_id):
    batches = otlp(trace_id)["resourceSpans"]
    for batch in batches:
        batch["instrumentationLibrarySpans"] = [
            {"instrumentationLibrary": each["scope"], "spans": each["spans"]}
            for each in batch.pop("scopeSpans")
        ]
    return {"batches": batches}


DOWNLOADS = {
    "jaeger": jaeger,
    "one trace of jaeger's": lambda trace_id: jaeger(trace_id)["data"][0],
    "jaeger v3": lambda trace_id: {"result": otlp(trace_id)},
    "tempo": tempo,
    "tempo v2": lambda trace_id: {"trace": {"resourceSpans": tempo(trace_id)["batches"]}},
    "grafana": grafana,
}
