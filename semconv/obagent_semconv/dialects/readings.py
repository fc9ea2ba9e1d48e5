"""What a span means, whichever producer sent it. A dialect returns one of these.

Messages have the shape of the GenAI conventions, `{"role", "parts"}`. Other values are those of
JSON, already parsed. `None` and the empty string mean that the span does not say.
"""

from dataclasses import dataclass, field
from typing import Any

from obagent_semconv.messages import Message
from obagent_semconv.usage import Usage


@dataclass(slots=True, kw_only=True)
class Reading:
    """What any span can say. By itself it is plain context, such as an HTTP request."""

    # The dialect's name, for people to read.
    dialect: str = ""
    session_id: str = ""
    user_id: str = ""
    environment: str = ""
    release: str = ""
    # What the user labelled the run with.
    metadata: dict[str, Any] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    # Only for a failure that the span's status and exception event do not show.
    failed: bool = False
    error: str = ""
    error_type: str = ""
    traceback: str = ""
    # A status that overrules the span's own, for an exception that is only control flow.
    ending: str = ""
    # Sentences for the user on what the span lacks.
    problems: tuple[str, ...] = ()
    # What a call should have and this span has not, from `gaps.MEANINGS`.
    missing: tuple[str, ...] = ()
    # The producer's settings that make it send more.
    advice: str = ""
    # Siblings with the same value started together, such as the nodes of one step of a graph.
    fanout: str = ""


@dataclass(slots=True, kw_only=True)
class Plumbing(Reading):
    """A framework's own span. It makes no row, and what it called goes to the module around it."""

    # For an inner span that has its caller's outcome or name, when the caller's span does not.
    fails_caller: bool = False
    names_caller: str = ""


@dataclass(slots=True, kw_only=True)
class Module(Reading):
    """An agent, workflow or graph node, which becomes an undeclared module.

    One whose only step is a module of the same name is merged with it.
    """

    name: str
    kind: str = "workflow"
    # A node's key is prefixed with that of the module around it. An agent's is not.
    is_graph_node: bool = False
    # For hooks, which are shown only when they call something or fail.
    hide_if_idle: bool = False
    # For a chain that nobody named, which is shown only when no module is around it.
    hide_if_nested: bool = False
    # For an agent whose span has no content: its first and last step give its input and output.
    infers_content: bool = False
    # For one that writes its inputs into the names and prompts of the agents inside it.
    fills_names: bool = False
    # Definitions, where an agent's span has them in place of its model calls.
    tools: list[dict[str, Any]] = field(default_factory=list)
    slots: dict[str, Any] = field(default_factory=dict)
    output: Any = None


@dataclass(slots=True, kw_only=True)
class ModelCall(Reading):
    provider: str = ""
    request_model: str = ""
    response_model: str = ""
    # Lets settling find the same call in another instrumentation's spans.
    response_id: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    # The whole context, the system prompt first.
    messages: list[Message] = field(default_factory=list)
    replies: list[Message] = field(default_factory=list)
    # Flat definitions: `name`, `description`, `parameters`.
    tools: list[dict[str, Any]] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    finish_reason: str = ""
    first_chunk_s: float | None = None
    is_embedding: bool = False
    # The agent whose calls this only adds up. It counts unless that agent is in the trace itself.
    sums_up: str = ""


@dataclass(slots=True, kw_only=True)
class ToolCall(Reading):
    name: str
    call_id: str = ""
    arguments: Any = None
    result: Any = None
