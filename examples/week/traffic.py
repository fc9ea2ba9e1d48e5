"""A made-up week of a refunds agent, sent with plain OpenTelemetry so that it can be dated.

Release 2.4.0 came out three days ago. It changed two modules, and one of them now fails for
customers in Switzerland. No model is called: the replies and their timings are drawn at random.
"""

import json
import random
import time
from contextlib import contextmanager, suppress

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from obagent_semconv import attributes as oa
from obagent_semconv import module_attributes, set_output

AGENT = "demo-shop.refunds"
SERVICE = {"service.name": "refunds", oa.PROJECT: "demo-shop"}
RUNS, DAYS = 210, 7
TAX = {"DE": 0.19, "FR": 0.2, "IT": 0.22}
RELEASES = {
    "2.3.0": {
        "amount": "rate = TAX.get(country, 0)\nreturn round(price * (1 + rate), 2)",
        "reply": "Tell the customer what they get back.",
    },
    "2.4.0": {
        "amount": "rate = tax_rate(country)\nreturn round(price * (1 + rate), 2)",
        "reply": "Tell the customer what they get back. Thank them, and keep it short.",
    },
}
luck = random.Random(7)


class Run:
    """Its spans take made-up time, one after another."""

    def __init__(self, tracer, start_s):
        self.tracer, self.now_s = tracer, start_s

    @contextmanager
    def span(self, name, attributes, takes_s=0.001):
        start_ns = int(self.now_s * 1e9)
        options = {"attributes": attributes, "start_time": start_ns, "end_on_exit": False}
        try:
            with self.tracer.start_as_current_span(name, **options) as span:
                self.now_s += takes_s * luck.lognormvariate(0, 0.3)
                yield span
        finally:
            span.end(int(self.now_s * 1e9))


def amount(run, release, price, country):
    structure, slots = {"source": RELEASES[release]["amount"]}, {"price": price, "country": country}
    declared = module_attributes(f"{AGENT}.amount", kind="code", structure=structure, slots=slots)
    with run.span("amount", declared) as module:
        if release == "2.4.0":
            call = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "tax_rate",
                "gen_ai.tool.call.arguments": json.dumps({"country": country}),
            }
            with run.span("execute_tool tax_rate", call, 0.08) as tool:
                if country not in TAX:
                    raise LookupError(f"no rate for {country} (request {luck.randrange(10**6)})")
                tool.set_attribute("gen_ai.tool.call.result", str(TAX[country]))
        refund = round(price * (1 + TAX.get(country, 0)), 2)
        set_output(module, refund, ok=True)
        return refund


def reply(run, release, refund):
    prompt, text = RELEASES[release]["reply"], f"You will get {refund:.2f} back within a week."
    structure = {"system_prompt": prompt, "model": "gpt-4o-mini"}
    declared = module_attributes(
        f"{AGENT}.reply", kind="llm", structure=structure, slots={"refund": refund}
    )
    call = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.input.messages": messages(system=prompt, user=str(refund)),
        "gen_ai.output.messages": messages(assistant=text),
        "gen_ai.usage.input_tokens": 200 + len(prompt),
        "gen_ai.usage.output_tokens": luck.randrange(15, 40),
    }
    with run.span("reply", declared) as module, run.span("chat gpt-4o-mini", call, 0.9):
        set_output(module, text, ok=True)
    return text


def messages(**said):
    return json.dumps(
        [{"role": role, "parts": [{"type": "text", "content": said[role]}]} for role in said]
    )


def serve(run, release, order):
    price, country = luck.randrange(10, 400), luck.choice([*TAX, "CH"])
    slots = {"objective": f"Please refund order {order}."}
    root = module_attributes(AGENT, kind="workflow", slots=slots, run_root=True)
    with run.span("refunds", root | {oa.METADATA: json.dumps({"country": country})}) as span:
        set_output(span, reply(run, release, amount(run, release, price, country)), ok=True)


def send(endpoint):
    now_s = time.time()
    starts = sorted(now_s - 60 - luck.uniform(0, DAYS * 86_400) for _ in range(RUNS))
    for release in RELEASES:
        labels = {"service.version": release, "deployment.environment.name": "production"}
        provider = TracerProvider(resource=Resource(SERVICE | labels))
        exporter = OTLPSpanExporter(f"{endpoint}/v1/traces", timeout=120)
        provider.add_span_processor(BatchSpanProcessor(exporter))
        for order, start_s in enumerate(starts, 5000):
            if (now_s - start_s < 3 * 86_400) == (release == "2.4.0"):
                with suppress(LookupError):
                    serve(Run(provider.get_tracer("refunds"), start_s), release, order)
        provider.shutdown()
