"""How each tracer is installed and switched on. Each runs in the environment that it names."""

import os
from collections.abc import Callable
from typing import NamedTuple

OTEL = ("opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http")


class Tracing(NamedTuple):
    run: Callable = lambda workload: workload({})
    flush: Callable = lambda: None


class Tracer(NamedTuple):
    start: Callable[[str], Tracing]
    # None is this project's own environment.
    requirements: tuple[str, ...] | None = None


def untraced(url):
    return Tracing()


def ours(url):
    import obagent_otel
    from obagent_otel import observe

    obagent_otel.configure(endpoint=url or None)

    def run(workload):
        with observe.run("bench"):
            workload({})

    return Tracing(run, lambda: obagent_otel.flush(60))


def _instrumented(instrumentor, url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    instrumentor().instrument(tracer_provider=provider)
    return Tracing(flush=provider.force_flush)


def otel_genai(url):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor

    return _instrumented(LangChainInstrumentor, url)


def openinference(url):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    return _instrumented(LangChainInstrumentor, url)


def openllmetry(url):
    os.environ["TRACELOOP_TELEMETRY"] = "false"
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    return _instrumented(LangchainInstrumentor, url)


def langfuse(url):
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler

    client = Langfuse(public_key="bench", secret_key="bench", base_url=url)
    return Tracing(lambda workload: workload({"callbacks": [CallbackHandler()]}), client.flush)


def observation_agent(url):
    os.environ |= {"OBAGENT_ENDPOINT": url, "OBAGENT_API_KEY": "bench", "OBAGENT_PROJECT": "bench"}
    from obagent import observe

    def run(workload):
        # It delivers as a run ends.
        with observe.run(agent="bench"):
            workload({})

    return Tracing(run)


UNTRACED, OURS, OURS_IDLE = "untraced", "obagent-otel", "obagent-otel, no endpoint"
TRACERS = {
    UNTRACED: Tracer(untraced),
    OURS: Tracer(ours),
    OURS_IDLE: Tracer(lambda url: ours("")),
    "OTel GenAI": Tracer(
        otel_genai, ("opentelemetry-instrumentation-genai-langchain==1.3b0", *OTEL)
    ),
    "observation-agent": Tracer(observation_agent, ("observation-agent==0.2.4",)),
    "Langfuse": Tracer(langfuse, ("langfuse==5.3.0",)),
    "OpenInference": Tracer(
        openinference, ("openinference-instrumentation-langchain==0.1.90", *OTEL)
    ),
    "OpenLLMetry": Tracer(openllmetry, ("opentelemetry-instrumentation-langchain==0.62.4", *OTEL)),
}
