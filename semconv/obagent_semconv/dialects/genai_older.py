"""Where the GenAI conventions kept content before `gen_ai.input.messages`.

They used whole `gen_ai.prompt` and `gen_ai.completion` values, then an event for each message.
OpenLLMetry and those who followed it numbered the attributes instead.
"""

import re
from collections.abc import Iterable
from typing import Any, Final

from obagent_semconv import otel
from obagent_semconv.dialects import bodies
from obagent_semconv.dialects.messages import message_of, messages_of, with_system
from obagent_semconv.dialects.readings import ModelCall
from obagent_semconv.dialects.values import first, indexed, mapping, objects, parsed, text
from obagent_semconv.messages import Message
from obagent_semconv.spans import Attributes, Span

SYSTEM: Final = "gen_ai.system"
PROMPT: Final = "gen_ai.prompt"
COMPLETION: Final = "gen_ai.completion"

_MESSAGE_EVENT: Final = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_TOKENS: Final = (otel.INPUT_TOKENS, "gen_ai.usage.prompt_tokens")


def is_model_call(attributes: Attributes) -> bool:
    """For a span whose operation is missing, as it was at first, or is one that we do not know."""
    if otel.REQUEST_MODEL not in attributes and otel.RESPONSE_MODEL not in attributes:
        return False
    names_only_its_vendor = SYSTEM in attributes and otel.OPERATION not in attributes
    return names_only_its_vendor or first(attributes, *_TOKENS) is not None


def content(span: Span) -> ModelCall:
    attributes = span.attributes
    whole = dict(attributes)
    for event in span.events:
        if event.name.startswith(("gen_ai.content.", "gen_ai.client.inference.")):
            whole |= event.attributes
    messages = [_numbered(fields, "user") for fields in indexed(attributes, PROMPT)]
    messages = messages or messages_of(whole.get(otel.INPUT_MESSAGES), "user")
    numbered = ModelCall(
        messages=with_system(whole.get(otel.SYSTEM_INSTRUCTIONS), messages) if messages else [],
        replies=[_numbered(fields, "assistant") for fields in indexed(attributes, COMPLETION)],
        tools=bodies.tools_of(
            indexed(attributes, "llm.request.functions") or whole.get(otel.TOOL_DEFINITIONS)
        ),
    )
    return bodies.combined(
        numbered,
        from_events((event.name, event.attributes) for event in span.events),
        bodies.request(whole.get(PROMPT)),
        bodies.response(first(whole, COMPLETION, otel.OUTPUT_MESSAGES)),
    )


def from_events(events: Iterable[tuple[str, Attributes]]) -> ModelCall:
    call = ModelCall()
    for name, attributes in events:
        content = attributes.get(otel.EVENT_CONTENT)
        # The body of a log record may be the message's bare text.
        body = mapping(content) or (
            attributes if parsed(content) in (None, {}) else {"content": content}
        )
        if named := _MESSAGE_EVENT.fullmatch(name):
            fields = {"role": named[1], **body, "content": _blocks(body.get("content"))}
            call.messages.append(message_of(fields, named[1]))
        elif name == "gen_ai.choice":
            said = body.get("message")
            reply = {"role": "assistant", **(mapping(said) or {"content": _blocks(said)})}
            call.replies.append(bodies.choice_of({**body, "message": reply}))
    asked = [message for message in call.messages if message["role"] in ("system", "user")]
    # With content switched off the events still come, and must not pass for empty messages.
    return ModelCall() if asked and not any(message["parts"] for message in asked) else call


def _numbered(fields: Attributes, role: str) -> Message:
    said = fields.get("content")
    message = {
        **fields,
        "role": text(fields, "role") if text(fields, "role") not in ("", "unknown") else role,
        # OpenLLMetry writes an empty reply as JSON.
        "content": None if said in ('""', "null") else _blocks(said),
        "tool_calls": indexed(fields, "tool_calls"),
    }
    if message["role"] == "tool":
        message["content"] = said
    return message_of(message, role)


def _blocks(said: Any) -> Any:
    """A list of content blocks, if the text is one. Other JSON is what somebody said."""
    if not isinstance(said, str) or not said.startswith("[{"):
        return said
    blocks = objects(said)
    known = {"text", "image_url", "source", "input", "tool_use_id", "toolUse", "toolResult"}
    return parsed(said) if any(not known.isdisjoint(block) for block in blocks) else said
