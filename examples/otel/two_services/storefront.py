"""A FastAPI app with a provider of its own. Its run goes on in the inventory service.

pip install fastapi uvicorn httpx opentelemetry-instrumentation-{fastapi,httpx}
export OBAGENT_ENDPOINT=http://127.0.0.1:8931 OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:8931
uvicorn inventory:app --port 8002 &
uvicorn storefront:app --port 8001 &
curl http://127.0.0.1:8001/quote/kettle
"""

import os

import httpx
from fastapi import FastAPI
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from obagent_otel import configure, observe
from obagent_otel.exporter import ObagentSpanProcessor

INVENTORY_URL = os.environ.get("INVENTORY_URL", "http://127.0.0.1:8002")

provider = TracerProvider(resource=Resource.create({"service.name": "storefront"}))
provider.add_span_processor(ObagentSpanProcessor())
# Modules become current spans of this provider, so HTTP calls and the next service nest in them.
configure(tracer_provider=provider, project="examples")

app = FastAPI()
FastAPIInstrumentor.instrument_app(app, tracer_provider=provider, exclude_spans=["send", "receive"])
HTTPXClientInstrumentor().instrument(tracer_provider=provider)


@observe.code(title="Check the stock")
def check_stock(item: str) -> int:
    return httpx.get(f"{INVENTORY_URL}/stock/{item}").raise_for_status().json()["count"]


@app.get("/quote/{item}")
def quote(item: str):
    with observe.run(agent="storefront", objective=f"Quote a {item}") as run:
        return {"in_stock": check_stock(item) > 0, "see": run.url}
