"""Microsoft Agent Framework: the GenAI conventions, and the executors of its workflows."""

from typing import Final

from obagent_semconv import otel
from obagent_semconv.dialects import bodies, genai
from obagent_semconv.dialects.readings import Module, Plumbing, Reading
from obagent_semconv.dialects.values import text
from obagent_semconv.spans import Span

_SCOPE: Final = "agent_framework"
_PLUMBING: Final = ("workflow.build", "edge_group.process", "message.send")


def read(span: Span) -> Reading | None:
    if span.origin.scope_name != _SCOPE:
        return None
    attributes = span.attributes
    # Such an executor holds one agent, whose key should not depend on the workflow around it.
    if span.name.startswith(_PLUMBING) or attributes.get("executor.type") == "AgentExecutor":
        return Plumbing()
    if executor := text(attributes, "executor.id"):
        return Module(name=executor, is_graph_node=True)
    if span.name == "workflow.run" or attributes.get(otel.OPERATION) == "invoke_workflow":
        name = text(attributes, otel.WORKFLOW_NAME, "workflow.name")
        return Module(name=name, infers_content=True)
    reading = genai.read(span)
    if isinstance(reading, Module):
        reading.tools = bodies.tools_of(attributes.get(otel.TOOL_DEFINITIONS))
        # The output has every step of the agent, and the flow shows the earlier ones.
        reading.output = reading.output and reading.output[-1:]
    if reading is not None:
        reading.advice = "ENABLE_SENSITIVE_DATA=true"
    return reading
