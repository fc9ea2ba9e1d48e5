"""The OpenAI Agents SDK, through OpenInference. Only its model and tool calls have content."""

from typing import Final

from obagent_semconv.dialects import openinference
from obagent_semconv.dialects.readings import ModelCall, Module, Plumbing, Reading
from obagent_semconv.spans import Span

_SCOPE: Final = "openinference.instrumentation.openai_agents"
# A call's settings are read back from its response, and these come along.
_RESPONSE_FIELDS: Final = ("id", "created_at", "completed_at", "status", "object", "billing")


def read(span: Span) -> Reading | None:
    if span.origin.scope_name != _SCOPE:
        return None
    reading = openinference.read(span)
    if isinstance(reading, ModelCall):
        for name in _RESPONSE_FIELDS:
            reading.parameters.pop(name, None)
    elif isinstance(reading, Module):
        is_agent = not span.attributes.keys().isdisjoint(("agent.name", "graph.node.id"))
        if not is_agent and span.name in ("turn", "mcp_tools"):
            return Plumbing()
        reading.kind = "agent" if is_agent else "workflow"
        reading.hide_if_nested = span.name == "Agent workflow"
        reading.infers_content = True
    return reading
