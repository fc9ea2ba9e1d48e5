"""OTLP's logs, over each transport."""

import grpc
import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from obagent_semconv import otlp_json
from tests.collector.server.traffic import JSON, PROTOBUF
from tests.support.logs import event, logs_of
from tests.support.spans import Trace
from tests.support.waiting import wait_for

OUTCOME = 'obagent_log_records_total{{outcome="{}"}}'.format


def over_http(server, logs):
    answer = server.request("POST", "/v1/logs", body=logs.SerializeToString(), headers=PROTOBUF)
    return ExportLogsServiceResponse.FromString(answer.data)


def as_json(server, logs):
    answer = server.request("POST", "/v1/logs", body=otlp_json.dumps(logs), headers=JSON)
    return json_format.Parse(answer.data, ExportLogsServiceResponse())


def over_grpc(server, logs):
    with grpc.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")
        return ExportLogsServiceResponse.FromString(export(logs.SerializeToString(), 120))


@pytest.mark.parametrize(
    ("send", "line_chars"), [(over_http, 9), (as_json, 9), (over_grpc, 9), (over_http, 3 * 2**20)]
)
def test_genai_events_are_kept_and_other_records_counted(server, send, line_chars):
    trace = Trace()
    call = trace.llm(None, placed=False)
    before = [server.metric(OUTCOME(each)) for each in ("stored", "not_genai")]
    logs = logs_of(
        event(call, "gen_ai.system.message", {"content": "Be brief."}),
        event(call, "", "x" * line_chars),
        event(call, "", {"content": "北京?"}, {"event.name": "gen_ai.user.message"}),
    )
    told = send(server, logs).partial_success
    assert (told.rejected_log_records, "only GenAI events" in told.error_message) == (1, True)
    after = [server.metric(OUTCOME(each)) for each in ("stored", "not_genai")]
    assert after == [before[0] + 2, before[1] + 1]

    server.send(trace.request())
    query = f"SELECT role FROM oa_message WHERE trace_id = '{trace.id}' ORDER BY position"
    wait_for(lambda: server.sql(query) == [{"role": "system"}, {"role": "user"}])
    assert server.sql(f"SELECT count() AS n FROM otel_traces WHERE TraceId = '{trace.id}'") == [
        {"n": 3}
    ]


@pytest.mark.parametrize(
    ("path", "body", "headers", "said"),
    [
        ("/v1/logs", b"\x0a\xff\xff", PROTOBUF, b"not an OTLP logs request"),
        ("/v1/logs", b'{"resourceLogs": 1}', JSON, b"not an OTLP logs request"),
        ("/v1/logs", b'{"resourceSpans": []}', JSON, b"but not OTLP"),
        ("/v1/traces", b'{"resourceLogs": []}', JSON, b"Post them to /v1/logs"),
    ],
)
def test_what_is_not_logs_is_refused(server, path, body, headers, said):
    answer = server.request("POST", path, body=body, headers=headers)
    assert (answer.status, said in answer.data) == (400, True)
