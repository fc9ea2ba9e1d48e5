"""Finds the system prompt among a call's recorded messages, and puts another in its place."""

from itertools import takewhile
from typing import Any, Final, NamedTuple

from obagent_evals.trials.arguments import UnusableExample
from obagent_otel._core.messages import text_of_message

Message = dict[str, Any]

_SYSTEM_ROLES: Final = ("system", "developer")


class FoundPrompt(NamedTuple):
    """`text` is all or part of the message at `position`. `warning` is shown in the plan."""

    position: int | None
    text: str
    warning: str = ""


def find_prompt(messages: list[Message], declared: Any) -> FoundPrompt:
    """The declared prompt, or else the first system message. Raises if that is ambiguous."""
    texts = [text_of_message(message) for message in messages]
    system = [at for at, message in enumerate(messages) if message.get("role") in _SYSTEM_ROLES]
    if isinstance(declared, str) and (wanted := declared.strip()):
        if whole := [at for at in system if texts[at].strip() == wanted]:
            return FoundPrompt(whole[0], texts[whole[0]])
        # Some models have no system role, and are sent the prompt before the first question.
        places = system or range(len(messages))[:1]
        within = [at for at in places for text in _texts(messages[at]) if wanted in text]
        if len(within) == 1 and texts[within[0]].count(wanted) == 1:
            return FoundPrompt(within[0], wanted)
        if len(system) != 1 or within:
            raise UnusableExample(
                "It is unclear which text to replace: the declared prompt was not sent exactly "
                "once, unchanged. Declare what is sent, or give a candidate function."
            )
        warning = (
            "The declared prompt is not what was sent, so the whole system message is replaced, "
            "with whatever was filled into it"
        )
        return FoundPrompt(system[0], texts[system[0]], warning)
    leading = list(takewhile(lambda message: message.get("role") in _SYSTEM_ROLES, messages))
    if not leading:
        return FoundPrompt(None, "")
    warning = (
        "No prompt is declared, so the first system message is replaced and the others are kept"
    )
    return FoundPrompt(0, texts[0], warning * (len(system) > 1))


def with_prompt(messages: list[Message], found: FoundPrompt, prompt: str) -> list[Message]:
    """An empty prompt takes the old one away."""
    new = [{"role": "system", "parts": [{"type": "text", "content": prompt}]}] * bool(prompt)
    if found.position is None:
        return [*new, *messages]
    old = messages[found.position]
    is_whole = text_of_message(old) == found.text
    if any(found.text in text for text in _texts(old)) and found.text and (prompt or not is_whole):
        # In place, which keeps the message's role and its blocks' cache marks.
        parts = [
            part | {"content": part["content"].replace(found.text, prompt)}
            if _is_text(part)
            else part
            for part in old["parts"]
        ]
        new = [old | {"parts": parts}]
    return [*messages[: found.position], *new, *messages[found.position + 1 :]]


def _texts(message: Message) -> list[str]:
    return [part["content"] for part in message["parts"] if _is_text(part)]


def _is_text(part: dict[str, Any]) -> bool:
    return part.get("type") == "text" and isinstance(part.get("content"), str)
