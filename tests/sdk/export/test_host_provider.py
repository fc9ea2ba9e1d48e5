import re
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, StatusCode

from obagent_otel import configure, flush, observe
from obagent_otel._integrations.otel.host_spans import span_data
from obagent_otel.exporter import ObagentSpanExporter, ObagentSpanProcessor
from tests.sdk.export.helpers import on_disk, wal_files
from tests.semconv.dialects import recordings
from tests.support.otlp_endpoint import attributes
from tests.support.waiting import wait_for

KEPT = {"obagent.module_key": "acme.step", "gen_ai.usage.input_tokens": 5, "http.route": "/ask"}
CONTENT = (
    "obagent.output",
    "gen_ai.input.messages",
    "gen_ai.prompt.0.content",
    "input.value",
    "llm.output_messages.0.message.content",
    "traceloop.entity.output",
    "langfuse.observation.input",
)


def record_private_things(tracer):
    """Its marker goes to the WAL, since the endpoint is still down."""
    held = KEPT | dict.fromkeys(CONTENT, "a secret")
    with tracer.start_as_current_span("step", attributes=held) as span:
        wait_for(on_disk)
        span.record_exception(ValueError("a secret"))
        span.add_event("gen_ai.user.message", {"content": "a secret"})
        span.set_status(StatusCode.ERROR, "a secret")
    wait_for(lambda: on_disk() == 2)


def failing_mask(name, value):
    raise RuntimeError(value)


@pytest.mark.parametrize("settings", [{"capture_content": False}, {"mask": failing_mask}])
def test_withheld_content_reaches_neither_the_wal_nor_the_wire(http, tracer, settings, caplog):
    configure(**settings)
    record_private_things(tracer)
    assert not any(b"secret" in file.read_bytes() for file in wal_files())
    http.start()
    assert flush(30)
    assert attributes(http.spans[0]) == KEPT | {"obagent.withheld": True}
    assert not any(b"secret" in request.body for request in http.requests)
    assert "secret" not in caplog.text


def test_the_mask_sees_a_hosts_content_before_the_wal(http, tracer):
    configure(mask=lambda name, value: value.replace("secret", "***"))
    record_private_things(tracer)
    assert not any(b"secret" in file.read_bytes() for file in wal_files())
    http.start()
    assert flush(30)
    got = attributes(http.spans[0])
    assert {got[name] for name in CONTENT} == {"a ***"}
    assert set(CONTENT) <= set(got["obagent.masked"])


def test_our_own_spans_are_masked_once_through_a_hosts_provider(http, provider):
    http.start()
    configure(
        tracer_provider=provider,
        mask=lambda name, value: value + "!" if name == "obagent.output" else value,
    )
    with observe.run("agent"), observe.module("step") as step:
        wait_for(lambda: len(http.markers) >= 2)
        step.set_output("once")
    assert flush(30)
    assert attributes(http.spans[0])["obagent.output"] == '"once!"'


def test_spans_that_the_host_does_not_sample_are_not_sent(http):
    http.start()
    provider = TracerProvider(StaticSampler(Decision.RECORD_ONLY), shutdown_on_exit=False)
    provider.add_span_processor(ObagentSpanProcessor())
    with provider.get_tracer("test").start_as_current_span("a", attributes=KEPT):
        assert provider.force_flush()
    assert provider.force_flush()
    assert http.requests == []


def test_the_exporter_keeps_what_a_stock_processor_would_drop(http):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(ObagentSpanExporter()))
    configure(tracer_provider=provider)
    provider.get_tracer("test").start_span("a").end()
    assert not flush(0.5)
    provider.shutdown()
    assert on_disk() == 1
    http.start()
    configure(tracer_provider=None)
    assert flush(30)
    assert http.names == ["a"]


@pytest.mark.slow
def test_a_program_left_untouched_is_traced_by_the_standard_variables(http, tmp_path, monkeypatch):
    program = tmp_path / "untouched.py"
    program.write_text(
        "from opentelemetry import trace\n"
        "tracer = trace.get_tracer('app')\n"
        "with tracer.start_as_current_span('step', attributes={'obagent.module_key': 'step'}):\n"
        "    input()\n"
    )
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "obagent")
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", "none")
    http.start()
    command = [Path(sys.executable).with_name("opentelemetry-instrument"), sys.executable, program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_for(lambda: http.markers or process.poll() is not None, timeout_s=120)
        _, log = process.communicate(b"\n")
    assert (log, len(http.markers), http.names) == (b"", 1, ["step"])


def test_no_python_instrumentations_real_spans_keep_content_when_it_is_off():
    """The words are those of the recordings' question, prompt, tool results and answer."""
    private = re.compile("ACME|北京|21°C|u5317|concise assistant|dry in winter")
    configure(capture_content=False)
    leaks = set()
    for name in (*recordings.NAMES, *recordings.FRAMEWORKS):
        for span in () if "vercel" in name or "claude-code" in name else recordings.spans_of(name):
            scope = InstrumentationScope(span.origin.scope_name)
            events = [Event(event.name, event.attributes) for event in span.events]
            hosted = ReadableSpan(
                span.name,
                SpanContext(1, 1, False),
                attributes=span.attributes,
                events=events,
                instrumentation_scope=scope,
                resource=Resource.get_empty(),
            )
            sent = span_data(hosted)
            for held in (sent.attributes, *(event.attributes for event in sent.events)):
                leaks |= {(name, key) for key, value in held.items() if private.search(str(value))}
    assert leaks == set()
