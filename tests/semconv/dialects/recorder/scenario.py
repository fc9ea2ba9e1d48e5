"""What every recorded program is asked, and its tools. `record.py` scripts the model's side."""

import os

ADDRESS = os.environ.get("RECORDER_URL", "")
MODEL = "gpt-4o-mini"
SESSION = "session-demo-1"
USER = "user-demo-1"
SYSTEM = os.environ.get("RECORDER_SYSTEM", "You are a concise assistant.")
QUESTION = os.environ.get(
    "RECORDER_QUESTION", "北京今天天气怎么样？🌤️ And what is the ACME stock price?"
)
ANSWER = "北京今天晴，21°C ☀️。The ACME stock price is unavailable."
PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kg"
    "AAAABJRU5ErkJggg=="
)
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
ASKED = {"role": "user", "content": [{"type": "text", "text": QUESTION}, IMAGE]}


def get_weather(city: str) -> str:
    """Current weather for a city."""
    return f"{city}: 晴, 21°C ☀️"


def get_stock_price(symbol: str) -> str:
    """Latest price for a stock symbol."""
    raise RuntimeError(f"quote service unavailable for {symbol}")


def start_tracing():
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{ADDRESS}/v1/traces")))
    trace.set_tracer_provider(provider)
    return provider
