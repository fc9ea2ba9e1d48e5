"""Modules from the stock OpenTelemetry SDK, with nothing of ours but attributes.

OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:8931 python plain_otel.py
"""

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from obagent_semconv import module_attributes, set_output

PROMPT = "Answer from the notes, in one sentence."

resource = Resource.create({"service.name": "plain_otel", "obagent.project": "examples"})
provider = TracerProvider(resource=resource)
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("plain_otel")


def search():
    # This one attribute is enough to make a module.
    with (
        tracer.start_as_current_span("search", attributes={"obagent.module_key": "help.search"}),
        tracer.start_as_current_span("SELECT notes") as query,
    ):
        query.set_attribute("db.query.text", "SELECT text FROM notes WHERE text MATCH ?")
        return ["Returns are free for 30 days."]


def answer(question, notes):
    # The helpers add what makes it comparable: a structure, the input and the output.
    attributes = module_attributes(
        "help.answer",
        kind="llm",
        structure={"system_prompt": PROMPT, "model": "scripted"},
        slots={"question": question, "notes": notes},
    )
    with tracer.start_as_current_span("answer", attributes=attributes) as span:
        reply = scripted_model(notes)
        set_output(span, reply, ok=True)
        return reply


def scripted_model(notes):
    """Stands for a model client whose own instrumentation makes this span."""
    call = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "scripted",
        "gen_ai.usage.input_tokens": 24,
        "gen_ai.usage.output_tokens": 8,
    }
    with tracer.start_as_current_span("chat scripted", attributes=call):
        return notes[0]


def main():
    question = "Can I send it back?"
    root = module_attributes("help", slots={"objective": question}, run_root=True)
    with tracer.start_as_current_span("help", attributes=root) as span:
        set_output(span, answer(question, search()))
    provider.shutdown()
    print(f"Run {span.get_span_context().trace_id:032x}")
    print("See: `search` with its query, then `answer` with a version, slots and a model call.")


if __name__ == "__main__":
    main()
