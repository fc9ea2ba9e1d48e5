"""Structures, their changes and inputs in words, for the page and for the command alike."""

from typing import Any, Final

from obagent_console.modules.verdicts.changes import Change
from obagent_console.modules.verdicts.churn import Churn
from obagent_console.rendering.differences import by_line, by_word
from obagent_console.run.messages import gist, objects, text_at
from obagent_console.web.language import N_, _

_PARTS: Final = {
    "system_prompt": N_("System prompt"),
    "model": N_("Model"),
    "parameters": N_("Parameters"),
    "tools": N_("Tools"),
    "slots": N_("Slots"),
    "source": N_("Source"),
    "graph": N_("Graph"),
    "output_schema": N_("Output schema"),
}
_CAUSES: Final = {
    "time": N_("{part} holds a date or a time."),
    "identifier": N_("{part} holds an id or an address."),
    "number": N_("{part} holds a number that keeps changing."),
    "text": N_("{part} differs in every run."),
    "unknown": N_("Each of the latest versions ran only once."),
}
_CONTEXT_CHARS: Final = 40


def part_name(part: str) -> str:
    return _(_PARTS[part]) if part in _PARTS else part


def churn_cause(churn: Churn) -> str:
    return _(_CAUSES[churn.cause], part=part_name(churn.part))


def slots_gist(slots: Any) -> str:
    filled = [slot for slot in objects(slots) if slot.get("value") not in (None, "")]
    if len(filled) == 1:
        return gist(filled[0]["value"])
    named = {text_at(slot, "name") or text_at(slot, "key"): slot["value"] for slot in filled}
    return gist(named) if named else gist(slots if isinstance(slots, str) else None)


def plain_diff(change: Change) -> list[str]:
    """Code by line, with `-` and `+`. Prose by word, with `[-gone-]` and `{+new+}`."""
    before, after = change.before or "", change.after or ""
    if change.is_code:
        return [
            f"{sign} {text}"
            for line in by_line(before, after)
            if line.is_change
            for sign, number, text in (
                ("-", line.before_number, line.before),
                ("+", line.after_number, line.after),
            )
            if number is not None
        ]
    text = ""
    for piece in by_word(before, after):
        if piece.is_change:
            text += f"[-{piece.before}-]" * bool(piece.before)
            text += f"{{+{piece.after}+}}" * bool(piece.after)
        elif len(piece.before) > 3 * _CONTEXT_CHARS:
            text += f"{piece.before[:_CONTEXT_CHARS]} … {piece.before[-_CONTEXT_CHARS:]}"
        else:
            text += piece.before
    return text.split("\n")
