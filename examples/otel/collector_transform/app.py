"""A program with plain OpenTelemetry spans. It knows nothing of obagent, and is left that way."""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider(resource=Resource.create({"service.name": "helpdesk"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("helpdesk")


def classify(question: str) -> str:
    with tracer.start_as_current_span("step.classify") as span:
        topic = "billing" if "invoice" in question else "other"
        span.set_attributes({"app.question": question, "app.result": topic})
        return topic


def answer(question: str, topic: str) -> str:
    with tracer.start_as_current_span("step.answer") as span:
        with tracer.start_as_current_span("SELECT articles", kind=trace.SpanKind.CLIENT):
            reply = f"See our {topic} guide."
        span.set_attributes({"app.question": question, "app.result": reply})
        return reply


if __name__ == "__main__":
    with tracer.start_as_current_span("handle_ticket"):
        ticket = "Where is my invoice?"
        trace.get_current_span().set_attribute("app.question", ticket)
        print(answer(ticket, classify(ticket)))
