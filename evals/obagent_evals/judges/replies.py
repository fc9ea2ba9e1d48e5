"""Reads a judge's reply. One that does not clearly pass or fail gives no score."""

import json
import re
from collections.abc import Iterator
from typing import Any, Final

from obagent_evals.judges.judgements import NoScore, Score

_REASONING: Final = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL)
_SCORES: Final = {"pass": 1.0, "fail": 0.0}
_MAX_OBJECTS: Final = 50
_QUOTED_CHARS: Final = 300


def read_reply(reply: str, evidence: str) -> Score:
    """Raises `NoScore`. Reasoning, prose or a code fence may surround the object."""
    verdicts = {}
    for found in _objects(_REASONING.sub("", reply)):
        fields = {key.lower(): value for key, value in found.items()}
        verdict, reason = fields.get("verdict"), fields.get("reason")
        if isinstance(verdict, str) and isinstance(reason, str) and _is_own(reason, evidence):
            verdicts[verdict.strip().lower()] = reason.strip()
    match list(verdicts.items()):
        case [(verdict, reason)] if verdict in _SCORES:
            return Score(_SCORES[verdict], reason)
        case [("unsure", reason)]:
            raise NoScore("unsure", reason)
    raise NoScore("unreadable", " ".join(reply.split())[:_QUOTED_CHARS] or "The reply is empty.")


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """Only the outermost: one inside another is part of a record that the model repeated."""
    decoder, at = json.JSONDecoder(strict=False), 0
    for _ in range(_MAX_OBJECTS):
        if (at := text.find("{", at)) < 0:
            return
        try:
            found, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            at += 1
        else:
            yield found


def _is_own(reason: str, evidence: str) -> bool:
    """False for the prompt's placeholder, and for a verdict injected into the judged text."""
    reason = reason.strip()
    is_injected = "verdict" in evidence.lower() and _letters(reason) in _letters(evidence)
    return bool(reason) and "one or two sentences" not in reason.lower() and not is_injected


def _letters(text: str) -> str:
    """The same however often the text was escaped as JSON."""
    return "".join(filter(str.isalnum, re.sub(r"\\+[nrt]", "", text)))
