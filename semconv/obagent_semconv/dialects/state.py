"""The input and output of a function or graph node, without the wrappings of its framework."""

import ast
from typing import Any, Final

from obagent_semconv import json_text
from obagent_semconv.dialects.messages import fields_of, is_vendor_message, message_of

_COMMAND_KEYS: Final = frozenset({"graph", "update", "resume", "goto"})
# Python's parser takes about a hundred times the memory of its text.
_MAX_LITERAL_CHARS: Final = 100_000


def slots_of(value: Any) -> dict[str, Any]:
    """A slot for each key of an object. Any other value is the one slot `input`."""
    found = readable(arguments_of(value))
    if isinstance(found, dict) and not is_vendor_message(value):
        return found
    return {} if found in (None, "", []) else {"input": found}


def output_of(value: Any) -> Any:
    """A LangGraph command that only updates the state reads as that update."""
    command = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(command, dict) and "update" in command and command.keys() <= _COMMAND_KEYS:
        given = {key: item for key, item in command.items() if item not in (None, [])}
        value = given["update"] if given.keys() == {"update"} else given
    return readable(value)


def arguments_of(value: Any) -> Any:
    """Decorators record `args` and `kwargs`, and LangChain's callbacks a printed dict."""
    if isinstance(value, str) and value.startswith("{'"):
        return python_literal(value)
    if not isinstance(value, dict) or value.keys() != {"args", "kwargs"}:
        return value
    positional, named = value["args"], value["kwargs"]
    if not isinstance(positional, list) or not isinstance(named, dict):
        return value
    if len(positional) == 1 and "input" not in named:
        return {"input": positional[0], **named}
    return {"args": positional, **named} if positional and "args" not in named else named or value


def python_literal(printed: str) -> Any:
    """The value that Python printed so, or else the text itself. Nothing is run."""
    if len(printed) > _MAX_LITERAL_CHARS:
        return printed
    try:
        return json_text.plain(ast.literal_eval(printed))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return printed


def tool_result_of(value: Any) -> Any:
    """What the tool returned, where LangChain has wrapped it in a message."""
    fields = fields_of(value)
    if fields.get("type") == "tool" and is_vendor_message(value):
        if fields.get("artifact") is None:
            return fields["content"]
        return {"content": fields["content"], "artifact": fields["artifact"]}
    return output_of(value)


def readable(value: Any) -> Any:
    """Rewrites the messages within a value, which drops their ids and repeated usage."""
    if isinstance(value, list):
        if value and all(
            _is_pair_of_role_and_text(item) or is_vendor_message(item) for item in value
        ):
            return [message_of(item, "user") for item in value]
        return [readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if is_vendor_message(value):
        return message_of(value, "user")
    return {key: readable(item) for key, item in value.items()}


def _is_pair_of_role_and_text(item: Any) -> bool:
    roles = ("system", "user", "human", "assistant", "ai")
    return isinstance(item, list) and len(item) == 2 and item[0] in roles and type(item[1]) is str
