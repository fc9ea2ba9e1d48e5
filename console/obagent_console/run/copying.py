"""Text for the clipboard that holds numbered messages, which the browser joins in on a click.

Written out, every call's context would make a page grow with the square of a loop's length.
"""

import json
import re
import uuid
from typing import Any

from obagent_console.reads.rows import FlatRun, FlowNode
from obagent_console.run.facts import RunFacts
from obagent_console.run.message_lists import MessageList
from obagent_semconv import otel
from obagent_semconv.payloads import MESSAGES_KEY

# Texts, and between each two the ranges of a list of messages or the number of one payload.
Pieces = list[str | int]


class _Payload(int):
    """Stands for the payload with this number."""


def pieces(facts: RunFacts, scope: str, value: Any) -> Pieces:
    """A value as indented JSON, cut where it refers to payloads."""
    token = uuid.uuid4().hex
    references: list[str | int] = []

    def marked(item: Any) -> Any:
        if isinstance(item, _Payload):
            references.append(int(item))
            return token
        if isinstance(item, list):
            return [marked(part) for part in item]
        if not isinstance(item, dict):
            return item
        if facts.resolve_messages(scope, item) is None:
            return {key: marked(part) for key, part in item.items()}
        references.append(item[MESSAGES_KEY])
        return token

    first, *rest = re.split(f'"{token}"', _json(marked(value)))
    return [first, *(piece for pair in zip(references, rest, strict=True) for piece in pair)]


def request(facts: RunFacts, call: FlowNode) -> Pieces:
    """All that a model call sent. `incomplete` says where the record is known to fall short."""
    sent: dict[str, Any] = {"model": call.request_model or call.model or None}
    if isinstance(call.parameters, dict):
        sent |= {key: value for key, value in call.parameters.items() if key != "model"}
    sent["messages"] = {MESSAGES_KEY: call.input_ranges} if call.input_ranges else call.input
    if call.tools_number is not None:
        sent["tools"] = _Payload(call.tools_number)
    if flaws := _flaws(facts, call):
        sent["incomplete"] = flaws
    return pieces(facts, call.payload_scope, sent)


def _flaws(facts: RunFacts, call: FlowNode) -> list[str]:
    lists = facts.context(call), MessageList(filter(None, [facts.bound_tools(call)]))

    def has(flag: str) -> bool:
        return any(any(messages.flagged(flag)) for messages in lists)

    inputs = {otel.INPUT_MESSAGES, otel.SYSTEM_INSTRUCTIONS, otel.TOOL_DEFINITIONS}
    flaws = {
        "missing": has("is_missing"),
        "cut": has("cut") or inputs & set(call.cut),
        "masked": has("masked") or inputs & set(call.masked),
        "withheld": call.withheld,
    }
    return [flaw for flaw, is_there in flaws.items() if is_there]


def texts(messages: MessageList) -> list[str]:
    """As JSON each, since a browser would round long integers. One that is missing is `null`."""
    return [_json(message.value) for message in messages]


def all_texts(flat: FlatRun) -> dict[str, str]:
    """For a file, by number and scope."""
    return {f"{row.number} {row.payload_scope}": _json(row.payload) for row in flat.payloads}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)
