"""Messages in the GenAI conventions' shape, read so that any other shape does no harm."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile
from typing import Any, Final, NamedTuple

from obagent_console.rendering.code import as_text
from obagent_semconv.messages import EXTRAS, is_message_list
from obagent_semconv.payloads import LAST_KEY, MESSAGES_KEY

_FEW: Final = 4
_MAX_GIST_CHARS: Final = 2_000
_MARKUP: Final = re.compile(
    r"(?<![A-Za-z0-9*])\*\*(?=\S)([^*\n]+)(?<=\S)\*\*(?![A-Za-z0-9*])|^#{1,6} +", re.MULTILINE
)


class Message(NamedTuple):
    """`value` is None for one that has not arrived, which stands for `size` of them in a row."""

    value: Any
    number: int | None = None
    cut: bool = False
    masked: bool = False
    size: int = 1

    @property
    def is_missing(self) -> bool:
        return self.value is None

    @property
    def role(self) -> str:
        return text_at(self.value, "role")

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def invalid_calls(self) -> list[dict[str, Any]]:
        """Tool calls whose arguments could not be read, so that no tool ran."""
        return objects(self._extra("invalid_tool_calls"))

    @property
    def artifact(self) -> Any:
        """What a tool returned beside its result. The model does not see it."""
        return self._extra("artifact")

    def _extra(self, name: str) -> Any:
        extras = self.value.get(EXTRAS) if isinstance(self.value, dict) else None
        return extras.get(name) if isinstance(extras, dict) else None

    @property
    def name(self) -> str:
        return text_at(self.value, "name")

    @property
    def parts(self) -> list[dict[str, Any]]:
        """A value in another shape is one part of an unknown type."""
        parts = self.value.get("parts") if isinstance(self.value, dict) else None
        if not isinstance(parts, list):
            return [] if self.value is None else [{"content": self.value}]
        return [part if isinstance(part, dict) else {"content": part} for part in parts]

    @property
    def text(self) -> str:
        texts = (text_at(part, "content") for part in self.parts if part.get("type") == "text")
        return "\n".join(texts)

    @property
    def gist(self) -> str:
        """The message in one line."""
        parts = [part for part in self.parts if part.get("type") != "reasoning"] or self.parts
        text = without_markup(self.text) if self.role == "assistant" else self.text
        invalid = [
            f"{text_at(call, 'name')}({text_at(call, 'args')})" for call in self.invalid_calls
        ]
        return text or ", ".join([*map(_part_gist, parts[:10]), *invalid[:10]])


def text_at(holder: Any, key: str) -> str:
    value = holder.get(key) if isinstance(holder, dict) else None
    return "" if value is None else as_text(value)


def objects_at(holder: Any, key: str) -> list[dict[str, Any]]:
    return objects(holder.get(key) if isinstance(holder, dict) else None)


def objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def stands_for_messages(value: Any) -> bool:
    return is_message_list(value) or (isinstance(value, dict) and MESSAGES_KEY in value)


def replies(output: Any) -> list[Message]:
    """The messages in a model call's output."""
    values = output if isinstance(output, list) else [output]
    return [Message(value) for value in values if value is not None]


def last_turn(messages: Sequence[Message]) -> list[Message]:
    """Without system prompts: all of a few messages, or else those after the last reply."""
    backwards = (message for message in reversed(messages) if not message.is_system)
    latest = list(islice(backwards, _FEW + 1))
    if len(latest) > _FEW:
        rest = takewhile(lambda message: message.role != "assistant", chain(latest, backwards))
        latest = list(rest) or latest[:1]
    return latest[::-1]


def part_identity(part: dict[str, Any]) -> str:
    """What stays the same when a client sends a part back to the model."""
    kind, call_id = text_at(part, "type"), text_at(part, "id")
    if kind == "tool_call":
        fields = [call_id, part.get("name"), part.get("arguments") or None]
    elif kind == "tool_call_response":
        fields = [call_id, part.get("response")]
    else:
        fields = [part.get("content") if kind == "text" else part]
    return kind + json.dumps(fields, sort_keys=True)


def without_markup(text: str) -> str:
    """For one line of a reply. Only what is plainly Markdown goes, so `2*3*4` stays."""
    return _MARKUP.sub(lambda found: found[1] or "", text[:_MAX_GIST_CHARS])


def gist(value: Any, length: int = 200) -> str:
    """The beginning of any value on one line, without writing out the rest."""
    pieces = []
    for piece in _pieces(value, is_top=True):
        if len(piece) > length:
            pieces.append(f"{piece[:length]}…")
            break
        pieces.append(piece)
        length -= len(piece)
    return "".join(pieces)


def _pieces(value: Any, is_top: bool = False) -> Iterator[str]:
    if isinstance(value, dict) and MESSAGES_KEY in value:
        yield text_at(value, LAST_KEY) or "…"
    elif is_message_list(value):
        yield Message(value[-1]).gist
    elif isinstance(value, dict) and value:
        yield "" if is_top else "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{', ' if index else ''}{key}: "
            yield from _pieces(item)
        yield "" if is_top else "}"
    elif isinstance(value, list):
        yield "["
        for index, item in enumerate(value):
            yield ", " if index else ""
            yield from _pieces(item)
        yield "]"
    elif isinstance(value, str):
        yield value
    elif value is not None or not is_top:
        yield json.dumps(value)


def _part_gist(part: dict[str, Any]) -> str:
    if part.get("type") == "tool_call":
        return f"{text_at(part, 'name')}({gist(part.get('arguments'), 80)})"
    if part.get("type") == "tool_call_response":
        return gist(part.get("response"))
    return f"[{text_at(part, 'type')}]" if "type" in part else gist(part.get("content"))
