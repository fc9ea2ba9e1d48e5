"""LangChain's chains and LangGraph's nodes, which four producers report with the same metadata."""

import re
from typing import Any, Final

from obagent_semconv.dialects.labels import own_metadata, tags_of
from obagent_semconv.dialects.readings import Module, Plumbing, Reading
from obagent_semconv.dialects.state import output_of, slots_of
from obagent_semconv.dialects.values import parsed, text
from obagent_semconv.spans import Attributes, Span

# Names that the libraries give, which say nothing of the user's program.
_INTERNAL: Final = re.compile(
    r"__start__|_write|Channel(Write|Read).*|Branch<.*"
    r"|\w*(PromptTemplate|OutputParser|ToolsParser)|.*\.a?wrap_(model|tool)_call"
)
_PREBUILT_AGENT_STEPS: Final = ("Prompt", "call_model", "should_continue")
_UNNAMED: Final = re.compile(r"LangGraph|Runnable[A-Z].*")
_HOOKS: Final = (".before_agent", ".before_model", ".after_model", ".after_agent")


def chain(
    span: Span, name: str, metadata: Attributes, given: Any, returned: Any, kind: str = "workflow"
) -> Reading:
    """A span that is no call. `given` and `returned` may be JSON text, parsed only if needed.

    `metadata` is empty outside LangChain, where any named function is a module.
    """
    node = text(metadata, "langgraph_node")
    is_node = name == node and name != "__start__"
    is_unnamed = not is_node and bool(_UNNAMED.fullmatch(name))
    is_internal = not is_node and bool(_INTERNAL.fullmatch(name[:300]))
    if is_internal or (node and (is_unnamed or name in _PREBUILT_AGENT_STEPS)):
        return Plumbing()
    output = output_of(parsed(returned))
    module = Module(name=name, kind=kind, slots=slots_of(parsed(given)), output=output)
    if is_node:
        module.kind, module.is_graph_node = "workflow", True
        module.hide_if_idle = name.endswith(_HOOKS) and not output
        if step := text(metadata, "langgraph_step"):
            module.fanout = f"{span.parent_id}:{step}"
    elif name == text(metadata, "lc_agent_name"):
        module.kind = "agent"
    else:
        # Within a node that is a router or a small step, unless it calls something.
        module.hide_if_idle = bool(node) or is_unnamed
        module.hide_if_nested = is_unnamed
    return module


def labelled(reading: Reading, metadata: Attributes, tags: Any = None) -> Reading:
    """Takes the session and the user from the metadata, under the names that producers advise."""
    reading.metadata, reading.tags = own_metadata(metadata), tags_of(tags or metadata.get("tags"))
    reading.session_id = reading.session_id or text(
        metadata, "session_id", "thread_id", "conversation_id"
    )
    reading.user_id = reading.user_id or text(metadata, "user_id")
    return reading
