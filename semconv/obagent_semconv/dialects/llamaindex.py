"""LlamaIndex, through OpenInference or its own OpenTelemetry package.

Both make a span of nearly every method, named `CLASS.METHOD`, and few of those are a step.
"""

import re
from typing import Final

from obagent_semconv.dialects import llamaindex_events, openinference
from obagent_semconv.dialects.readings import ModelCall, Module, Plumbing, Reading, ToolCall
from obagent_semconv.dialects.values import mapping, text
from obagent_semconv.spans import Span

_OPENINFERENCE_SCOPE: Final = "openinference.instrumentation.llama_index"
_OWN_SCOPE: Final = "llamaindex.opentelemetry.tracer"
# Private methods, and those that only prepare or wrap a call.
_INTERNAL: Final = re.compile(
    r"_.*|a?(stream_)?(structured_)?(predict|stream)(_and_call)?|a?(stream_)?chat_with_tools"
    r"|a?(synthesize|get_response)|split_texts?(_metadata_aware)?|parse"
)
_AGENT_LOOPS: Final = ("BaseWorkflowAgent", "AgentWorkflow")
_AGENT_NAME: Final = re.compile(r"current_agent_name='([^'\\]{1,200})'")
_ENTRIES: Final = re.compile(r"run|a?query|a?(stream_)?chat")


def read(span: Span) -> Reading | None:
    if span.origin.scope_name not in (_OPENINFERENCE_SCOPE, _OWN_SCOPE):
        return None
    owner, _, method = span.name.rpartition(".")
    if owner in _AGENT_LOOPS and method != "run":
        event = text(span.attributes, "input.value", llamaindex_events.SUMMARY)
        named = _AGENT_NAME.search(event) if owner == "BaseWorkflowAgent" else None
        return Plumbing(names_caller=named[1] if named and named[1] != "Agent" else "")
    if _INTERNAL.fullmatch(method):
        return Plumbing()
    is_own = span.origin.scope_name == _OWN_SCOPE
    reading = llamaindex_events.read(span) if is_own else openinference.read(span)
    if isinstance(reading, Module):
        _name(reading, span, owner, method)
    elif isinstance(reading, ToolCall):
        _unwrap(reading)
    elif isinstance(reading, ModelCall) and not is_own:
        # These describe the model, and are no settings of the call.
        for name in llamaindex_events.MODEL_METADATA:
            reading.parameters.pop(name, None)
    return reading


def _name(module: Module, span: Span, owner: str, method: str) -> None:
    is_step = "ev" in module.slots or any(event.name == "step.output" for event in span.events)
    if owner and _ENTRIES.fullmatch(method):
        module.name, module.infers_content = owner, True
        if method == "run":
            # A workflow records its own machinery as input, and the start of its result as output.
            module.slots, module.output = {}, None
            module.kind = "agent" if "Agent" in owner else "workflow"
    elif is_step:
        module.name, module.is_graph_node = method, True
        module.slots.pop("ctx", None)
    else:
        module.hide_if_idle = True


def _unwrap(call: ToolCall) -> None:
    if isinstance(call.arguments, dict) and call.arguments.keys() == {"kwargs"}:
        call.arguments = call.arguments["kwargs"]
    if "raw_output" in (output := mapping(call.result)) and "tool_name" in output:
        call.result, call.failed = output["raw_output"], output.get("is_error") is True
