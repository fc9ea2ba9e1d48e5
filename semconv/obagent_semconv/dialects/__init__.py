"""One module for each producer's vocabulary. Its `read(span)` gives a reading, or `None`.

`read` sees one span and must be a pure function of it. What takes several spans to see, such as
the caller, the order or a call reported twice, is left to the server's settling.
"""

from collections.abc import Callable
from typing import Final

from obagent_semconv import names
from obagent_semconv.dialects import (
    ag2,
    agent_framework,
    claude_code,
    crewai,
    gaps,
    genai,
    google_adk,
    langfuse,
    langsmith,
    litellm,
    llamaindex,
    openai_agents,
    openinference,
    openllmetry,
    pydantic_ai,
    smolagents,
    strands,
    vercel_ai,
)
from obagent_semconv.dialects.endings import read_ending
from obagent_semconv.dialects.readings import Module, Reading
from obagent_semconv.spans import Span

# The first to know a span reads it, so each comes before the vocabulary that it adds to.
_DIALECTS: Final[dict[str, Callable[[Span], Reading | None]]] = {
    "CrewAI": crewai.read,
    "LlamaIndex": llamaindex.read,
    "OpenAI Agents": openai_agents.read,
    "smolagents": smolagents.read,
    "Google ADK": google_adk.read,
    "OpenInference": openinference.read,
    "LangSmith": langsmith.read,
    "Vercel AI": vercel_ai.read,
    "Pydantic AI": pydantic_ai.read,
    "AG2": ag2.read,
    "Claude Code": claude_code.read,
    "Microsoft Agent Framework": agent_framework.read,
    "Strands": strands.read,
    "Langfuse": langfuse.read,
    "LiteLLM": litellm.read,
    "OpenLLMetry": openllmetry.read,
    "OpenTelemetry GenAI": genai.read,
}


def read(span: Span) -> Reading:
    """A span that no dialect knows is plain context."""
    if genai.is_ours(span):
        return genai.read(span) or Reading()
    for name, dialect in _DIALECTS.items():
        reading = dialect(span)
        if reading is not None:
            reading.dialect = name
            read_ending(span, reading)
            gaps.note(span, reading)
            if isinstance(reading, Module):
                _stabilize(reading)
            return reading
    return gaps.unread(span)


def _stabilize(module: Module) -> None:
    """Its name becomes part of a key, which must be the same in the next run."""
    name = names.without_ids(module.name)
    # A graph's nodes are named before it runs, so their numbers tell them apart.
    if not module.is_graph_node:
        module.hide_if_nested |= names.is_counter(name)
        name = names.without_counters(name)
    module.name = name or module.kind
