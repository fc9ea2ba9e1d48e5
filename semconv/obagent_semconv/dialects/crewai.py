"""CrewAI, through OpenInference. Its spans are named `WHO.METHOD`."""

from typing import Any, Final

from obagent_semconv.dialects import openinference
from obagent_semconv.dialects.readings import Module, Reading
from obagent_semconv.dialects.values import first, mapping, text
from obagent_semconv.spans import Span

_SCOPE: Final = "openinference.instrumentation.crewai"


def read(span: Span) -> Reading | None:
    if span.origin.scope_name != _SCOPE:
        return None
    attributes = span.attributes
    reading = openinference.read(span)
    if not isinstance(reading, Module):
        return reading
    reading.name = span.name.rpartition(".")[0] or span.name
    reading.output = _answer(reading.output)
    if method := text(attributes, "flow.node.name"):
        reading.name, reading.is_graph_node = method, True
    elif reading.kind == "agent":
        # The span's name may hold its task's text, and its input is the agent's own settings.
        reading.name = text(attributes, "graph.node.id").strip() or reading.name
        reading.slots, reading.infers_content = {}, True
    else:
        reading.slots = mapping(first(attributes, "crew_inputs", "flow_inputs")) or reading.slots
        reading.fills_names = True
    return reading


def _answer(output: Any) -> Any:
    """A result comes with all its tasks, messages and usage."""
    if isinstance(output, dict) and "raw" in output:
        return first(output, "pydantic", "json_dict", "raw")
    return output
