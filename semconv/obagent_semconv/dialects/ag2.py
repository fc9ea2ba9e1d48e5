"""AG2's telemetry middleware: the GenAI conventions, with spans of its own for usage and people."""

from typing import Final

from obagent_semconv import otel
from obagent_semconv.dialects import genai
from obagent_semconv.dialects.readings import Module, Plumbing, Reading, ToolCall
from obagent_semconv.dialects.values import text
from obagent_semconv.spans import Attributes, Span
from obagent_semconv.usage import Usage

_TYPE: Final = "ag2.span.type"


def read(span: Span) -> Reading | None:
    attributes = span.attributes
    match attributes.get(_TYPE):
        case "agent":
            agent = genai.read(span)
            if isinstance(agent, Module):
                agent.infers_content = True
            return agent
        case "llm":
            return _model_call(span)
        case "usage":
            return _usage_span(attributes)
        case "human_input":
            prompt = attributes.get("ag2.human_input.prompt")
            return ToolCall(
                name="human_input",
                arguments=prompt and {"prompt": prompt},
                result=attributes.get("ag2.human_input.response"),
            )
    return None


def _model_call(span: Span) -> Reading:
    call = genai.model_call(span)
    call.usage = _usage(span.attributes)
    call.session_id = text(span.attributes, otel.CONVERSATION_ID)
    said = call.replies[0]["parts"] if call.replies else []
    is_synthetic = not any(call.usage) and not call.response_model
    if is_synthetic and said and text(said[0], "content").startswith("HALTED"):
        # AG2 halts an agent by answering in the model's place.
        return Plumbing(ending="halted")
    return call


def _usage_span(attributes: Attributes) -> Reading:
    """Every model call is repeated as usage. Other kinds have no span of their own."""
    kind = text(attributes, "ag2.usage.kind")
    if kind == "model_call":
        return Plumbing()
    call = genai.model_call_without_content(attributes)
    call.usage = _usage(attributes)
    call.sums_up = text(attributes, "ag2.usage.label") if kind == "subtask" else ""
    source = f"the sub-agent {call.sums_up}, which is not traced" if call.sums_up else kind
    call.problems = (f"AG2 reports only the sum of the tokens for {source}",)
    return call


def _usage(attributes: Attributes) -> Usage:
    """AG2 passes on the vendor's counts unchanged."""
    usage = genai.stated_usage(attributes)
    provider = text(attributes, otel.PROVIDER)
    if provider in ("anthropic", "bedrock"):
        return usage.with_cache_added()
    if provider in ("google", "gemini") and usage.output is not None:
        return usage._replace(output=usage.output + (usage.reasoning or 0))
    return usage.inclusive()
