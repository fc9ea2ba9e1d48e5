"""Call records: how an adapter describes a call, independently of any framework.

Recording (`call_frames.py`) and the observers both read these, and neither changes them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from obagent_semconv.usage import Usage

# Either all in the GenAI conventions' shape, `{"role", "parts"}`, or all LangChain's objects. Those
# are not converted, so that a history which was seen before can be recognised cheaply.
Messages: TypeAlias = Sequence[Any]


class ModelCall(NamedTuple):
    """`messages` is None while they are unknown. `parameters` include the bound `tools`."""

    messages: Messages | None = None
    model: str = ""
    provider: str = ""
    parameters: Mapping[str, Any] = {}
    operation: str = "chat"


class ModelReply(NamedTuple):
    """A message for each choice, and as many reasons or none. `model` is the one that answered."""

    messages: Messages = ()
    finish_reasons: Sequence[str] = ()
    usage: Usage = Usage()
    model: str = ""
    response_id: str = ""


class ToolCall(NamedTuple):
    """`arguments` is None while they are unknown."""

    name: str
    arguments: Any = None
    call_id: str | None = None


class ToolOutput(NamedTuple):
    """What a tool returned, which may be a failure that it reports instead of raising."""

    value: Any
    is_error: bool = False
    error: BaseException | None = None
    # What is sent to the model, where that is only a part of the value.
    for_model: Any = None


class Retrieval(NamedTuple):
    source: str
    query: str = ""
    # Whether it is known to embed the query, which is a model call of its own.
    embeds: bool = False


class Documents(NamedTuple):
    """Each has `content`, and `id`, `score` and `metadata` where the retriever gave them."""

    documents: Sequence[Mapping[str, Any]]


Request: TypeAlias = ModelCall | ToolCall | Retrieval
Result: TypeAlias = ModelReply | ToolOutput | Documents


def id_of(request: Request, result: Result) -> str | None:
    """The id of the tool call or of the reply, which identifies a call that is reported twice."""
    if isinstance(result, ModelReply) and result.messages:
        return getattr(result.messages[0], "id", None)
    return request.call_id if isinstance(request, ToolCall) else None
