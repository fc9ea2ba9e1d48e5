"""A host's own span is read in its program as the server reads it once exported."""

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider

from obagent_collector.decoding import decode_request
from obagent_semconv import dialects
from obagent_semconv.dialects.hosted import snapshot
from obagent_semconv.dialects.readings import ModelCall, Module, ToolCall

TRACER = TracerProvider().get_tracer("somebody")


def test_an_open_span_says_which_kind_of_call_it_is():
    def started(kind):
        return dialects.read(
            snapshot(TRACER.start_span("x", attributes={"openinference.span.kind": kind}))
        )

    assert isinstance(started("LLM"), ModelCall)
    assert isinstance(started("TOOL"), ToolCall)
    assert isinstance(started("CHAIN"), Module)


def test_an_ended_span_reads_as_it_does_on_the_server():
    span = TRACER.start_span("chat m", attributes={"gen_ai.operation.name": "chat"})
    span.set_attribute("gen_ai.response.finish_reasons", ["stop"])
    span.set_attribute("gen_ai.usage.input_tokens", 7)
    span.add_event("gen_ai.user.message", {"content": "hi"})
    span.end()

    call = dialects.read(snapshot(span))

    assert (call.finish_reason, call.usage.input, len(call.messages)) == ("stop", 7, 1)
    [received] = decode_request(encode_spans([span])).spans
    assert call == dialects.read(received)
