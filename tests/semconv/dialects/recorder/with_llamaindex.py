"""Usage: with_llamaindex.py openinference|own plain|streamed|rag"""

import asyncio
import sys

import scenario
from llama_index.core import Document, MockEmbedding, Settings, VectorStoreIndex
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI

llm = OpenAI(scenario.MODEL, additional_kwargs={"stream_options": {"include_usage": True}})
Settings.llm, Settings.embed_model = llm, MockEmbedding(embed_dim=2)
index = VectorStoreIndex.from_documents([Document(text="Beijing is dry in winter.")])

if sys.argv[1] == "own":
    from llama_index.observability.otel import LlamaIndexOpenTelemetry
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource

    LlamaIndexOpenTelemetry(
        span_exporter=OTLPSpanExporter(), service_name_or_resource=Resource.create()
    ).start_registering()
else:
    from openinference.instrumentation.llama_index import LlamaIndexInstrumentor

    LlamaIndexInstrumentor().instrument(tracer_provider=scenario.start_tracing())


async def main():
    agent = FunctionAgent(
        name="demo_agent",
        llm=llm,
        system_prompt=scenario.SYSTEM,
        tools=[scenario.get_weather, scenario.get_stock_price],
        streaming=sys.argv[2] == "streamed",
    )
    await agent.run(scenario.QUESTION)


if sys.argv[2] == "rag":
    index.as_query_engine().query(scenario.QUESTION)
else:
    asyncio.run(main())
