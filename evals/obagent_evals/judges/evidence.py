"""The record that a judge reads, and a person who checks it. An incomplete one is skipped."""

import json
from collections.abc import Collection, Mapping
from typing import Any, Final

from obagent_evals.judges.judgements import SKIPPED, NoScore
from obagent_semconv.messages import is_message_list

# An instance as a dataset has it, and with its `session` if that is asked for.
Case = Mapping[str, Any]

MAX_CHARS: Final = 200_000
_MEDIA_PARTS: Final = ("blob", "uri", "file")


def check_complete(case: Case, sees: Collection[str]) -> None:
    """Raises `NoScore`. What was masked or cut may be the very part that decides."""
    flaws = {"The input": case["flaws"].get("slots"), "The output": case["flaws"].get("output")}
    if "flow" in sees:
        flaws["A tool call"] = _first_flaw(case.get("tool_calls"))
    if "session" in sees:
        flaws["A turn of the session"] = _first_flaw(case.get("session"))
    for part, flaw in flaws.items():
        if flaw:
            raise NoScore(SKIPPED, f"{part} is {flaw}.")


def record_of(case: Case, sees: Collection[str]) -> dict[str, Any]:
    """Raises `NoScore`. It holds no version, and no earlier annotation."""
    check_complete(case, sees)
    if case["output"] is None and not case.get("error"):
        raise NoScore(SKIPPED, "No output was recorded.")
    record: dict[str, Any] = {}
    if "instructions" in sees:
        record["instructions"] = _instructions(case)
    if "session" in sees:
        record["session"] = _needed(case.get("session"), "It is in no session.")
    record["input"] = {key: value for key, value in case["slots"].items() if key != "expected"}
    if "flow" in sees:
        record["tool_calls"] = _needed(case.get("tool_calls"), "Its tool calls are not known.")
        if not all(call.keys() & {"result", "error"} for call in record["tool_calls"]):
            raise NoScore(SKIPPED, "A tool call's result is not known.")
    record |= {part: case[part] for part in ("output", "error") if case.get(part) not in (None, "")}
    record.setdefault("output", case["output"])
    if "expected" in sees:
        expected = case.get("expected", case["slots"].get("expected"))
        record["expected"] = _needed(expected, "It has no `expected`.")
    return {part: _plain(value) for part, value in record.items()}


def text_of(case: Case, sees: Collection[str]) -> str:
    """As JSON, so that recorded text stays inside a string."""
    record = record_of(case, sees)
    if any(one.get("images") for one in case["slot_details"].values()) or _has_media(record):
        raise NoScore(SKIPPED, "It holds a picture or a file, and a rubric's judge reads text.")
    text = json.dumps(record, ensure_ascii=False)
    if len(text) > MAX_CHARS:
        raise NoScore(SKIPPED, f"It has {len(text):,} characters, and the limit is {MAX_CHARS:,}.")
    return text


def _first_flaw(items: Any) -> str:
    return next((item["flaw"] for item in items or () if item.get("flaw")), "")


def _needed(value: Any, reason: str) -> Any:
    if value is None:
        raise NoScore(SKIPPED, reason)
    return value


def _instructions(case: Case) -> Any:
    """As the first model call had them, or else as they were declared."""
    if flaw := case["flaws"].get("call"):
        raise NoScore(SKIPPED, f"The model's input is {flaw}.")
    messages = (case.get("call") or {}).get("messages")
    given = messages if is_message_list(messages) else []
    system = [one for one in given or () if one["role"] in ("system", "developer")]
    declared = (case.get("structure") or {}).get("system_prompt")
    return _needed(system or declared or None, "No system prompt was recorded.")


def _plain(value: Any) -> Any:
    """Messages lose their ids and metadata, which cost tokens and name the model."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, dict):
        return value
    if "role" in value and isinstance(parts := value.get("parts"), list):
        return {"role": value["role"], "parts": parts}
    return {key: _plain(item) for key, item in value.items()}


def _has_media(value: Any) -> bool:
    if isinstance(value, dict):
        is_part = value.get("type") in _MEDIA_PARTS and "modality" in value
        return is_part or any(map(_has_media, value.values()))
    if isinstance(value, list):
        return any(map(_has_media, value))
    return isinstance(value, str) and value.startswith("data:") and ";base64," in value[:100]
