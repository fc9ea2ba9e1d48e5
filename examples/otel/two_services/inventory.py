"""The service that `storefront.py` calls. It has the stock OpenTelemetry SDK and not ours."""

from fastapi import FastAPI
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from obagent_semconv import module_attributes, set_output

STOCK = {"kettle": 3}

provider = TracerProvider(resource=Resource.create({"service.name": "inventory"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=500))
tracer = provider.get_tracer("inventory")

app = FastAPI()
FastAPIInstrumentor.instrument_app(app, tracer_provider=provider, exclude_spans=["send", "receive"])


@app.get("/stock/{item}")
def stock(item: str):
    attributes = module_attributes("examples.inventory.count", kind="code", slots={"item": item})
    with tracer.start_as_current_span("Count the shelf", attributes=attributes) as span:
        found = {"count": STOCK.get(item, 0)}
        set_output(span, found, ok=True)
        return found
