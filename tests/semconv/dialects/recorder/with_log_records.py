"""Usage: with_log_records.py per-message|details [no-content]

The scenario's two calls under OpenTelemetry's own OpenAI instrumentations, which send the messages
as log records: one for each message (openai-v2), or one for each call (genai-openai).
"""

import json
import logging
import os
import sys

form = sys.argv[1]
content = "true" if form == "per-message" else "EVENT_ONLY"
os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = (
    "" if "no-content" in sys.argv else content
)

import openai  # noqa: E402
import scenario  # noqa: E402
from opentelemetry.logs import set_logger_provider  # noqa: E402
from opentelemetry.sdk.logs import LoggerProvider  # noqa: E402
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor  # noqa: E402

if os.environ.get("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL") == "grpc":
    from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter
else:
    from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
if form == "per-message":
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
else:
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

logging.basicConfig()
tracer = scenario.start_tracing().get_tracer("app")
logs = LoggerProvider()
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
set_logger_provider(logs)
OpenAIInstrumentor().instrument()

client, logger = openai.OpenAI(), logs.get_logger("app")
tools = [{"type": "function", "function": {"name": "get_weather", "parameters": {}}}]
messages = [
    {"role": "system", "content": scenario.SYSTEM},
    {"role": "user", "content": scenario.QUESTION},
]
agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "demo_agent"}
with tracer.start_as_current_span("invoke_agent demo_agent", attributes=agent):
    logger.emit(body="An ordinary line of the program's log.")
    asked = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=tools)
    reply = asked.choices[0].message
    messages.append(json.loads(reply.model_dump_json(exclude_none=True)))
    messages += [
        {"role": "tool", "tool_call_id": call.id, "content": f"result of {call.function.name}"}
        for call in reply.tool_calls
    ]
    client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=tools)
    judged = {"name": "relevance", "score.value": 0.75, "score.label": "relevant"}
    logger.emit(
        event_name="gen_ai.evaluation.result",
        attributes={f"gen_ai.evaluation.{key}": value for key, value in judged.items()},
    )
