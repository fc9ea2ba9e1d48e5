"""The input and output of a function or graph node, without the wrappings of its framework."""

from typing import Any, Final

from obagent_collector.dialects.messages import fields_of, is_message, message_of

_COMMAND_KEYS: Final = frozenset({"graph", "update", "resume", "goto"})


def slots_of(value: Any) -> dict[str, Any]:
    """A slot for each key of an object. Any other value is the one slot `input`."""
    found = readable(arguments_of(value))
    if isinstance(found, dict) and not is_message(value):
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
    """Decorators record `args` and `kwargs`. Positional ones have no names to give them."""
    if not isinstance(value, dict) or value.keys() != {"args", "kwargs"}:
        return value
    positional, named = value["args"], value["kwargs"]
    if not isinstance(positional, list) or not isinstance(named, dict):
        return value
    if len(positional) == 1 and "input" not in named:
        return {"input": positional[0], **named}
    return {"args": positional, **named} if positional and "args" not in named else named or value


def tool_result_of(value: Any) -> Any:
    """What the tool returned, where LangChain has wrapped it in a message."""
    fields = fields_of(value)
    if fields.get("type") == "tool" and is_message(value):
        if fields.get("artifact") is None:
            return fields["content"]
        return {"content": fields["content"], "artifact": fields["artifact"]}
    return output_of(value)


def readable(value: Any) -> Any:
    """Rewrites the messages within a value, which drops their ids and repeated usage."""
    if isinstance(value, list):
        return [readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if is_message(value):
        return message_of(value, "user")
    return {key: readable(item) for key, item in value.items()}
