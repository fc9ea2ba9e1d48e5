"""Finds a text in the content of some runs, however JSON escaped it."""

import json
import re
from dataclasses import dataclass
from typing import Final

from obagent_collector.store.chunking import chunks
from obagent_collector.store.reader import IN_TRACES, Reader, of_traces
from obagent_console.reads.filters import Conditions

_BYTES_BEFORE: Final = 90
_BYTES_AFTER: Final = 300
# An excerpt keeps to the JSON string that holds the match.
_OPENING: Final = re.compile(r'(?:":|[,\[{\x00]) ?"|\x00')
_CLOSING: Final = re.compile(r'"(?:, ?"|[\]}])|(?:", ?|"|[,\]}]*)\x00')
_ESCAPE: Final = re.compile(r'(?:\\+u[0-9a-fA-F]{4})+|\\+[nrt"]')
_SHORT_ESCAPES: Final = {'"': '"', "\\": "", "/": "/", "\n": "n", "\r": "r", "\t": "t"}
# What JSON and our own formats put around content: a slot's labels, the tags of a message
# and of its parts, and any key. Quotes within a string are escaped, so text is never taken for it.
_STRUCTURE: Final = (
    r'\{"key":"[^"\\]*","name":"[^"\\]*"'
    r'|"role": ?"(?:system|developer|user|assistant|tool)"'
    r'|"type": ?"(?:text|reasoning|tool_call|tool_call_response|blob|uri|file)"'
    r'|"finish_reason": ?"\w*"'
    r'|"[^"\\]{0,64}":'
)
# As many ids as fit the 128 KiB of one parameter.
_TRACES_PER_READ: Final = 2500
_IS_OWN_ID: Final = (
    "user_id = {text:String} OR session_id = {text:String} OR task_id = {text:String}"
)
# Column by column, since joining them would copy all the text once more.
_MENTIONS: Final = f"""({_IS_OWN_ID}
    OR multiMatchAny(name, {{patterns:Array(String)}})
    OR multiMatchAny(input, {{patterns:Array(String)}})
    OR multiMatchAny(output, {{patterns:Array(String)}})
    OR multiMatchAny(error, {{patterns:Array(String)}})
    OR arrayExists(item -> multiMatchAny(item, {{patterns:Array(String)}}), payloads))"""


@dataclass(slots=True)
class Excerpt:
    """A match with the text around it, and the span that holds it."""

    span_id: str
    before: str
    match: str
    after: str


def find_text(
    reader: Reader, text: str, runs: Conditions, direction: str, limit: int
) -> list[tuple[tuple[int, str, str], Excerpt]]:
    """The start, id and trace of each match among the rows of `oa_run_index` that `runs` selects.

    Only the days and traces of those runs are read. One quick pass finds the runs that have the
    text anywhere. The first of those are then checked without their JSON keys, and the rest only
    if that leaves too few.
    """
    pattern = "".join(map(_spellings, text))
    values = runs.values | {"text": text, "patterns": [pattern]}
    mentioning = reader.query(
        f"""
        SELECT toUnixTimestamp64Nano(listed_at) AS at_ns, run_id, trace_id FROM oa_run_index
        WHERE {runs} AND identity(trace_id) GLOBAL IN (
            SELECT trace_id FROM steps FINAL
            WHERE {of_traces(f"(SELECT trace_id FROM oa_run_index WHERE {runs})")} AND {_MENTIONS}
        )
        ORDER BY listed_at {direction}, run_id {direction}
        """,
        values,
    )
    found: list[tuple[tuple[int, str, str], Excerpt]] = []
    for some in (mentioning[:limit], *chunks(mentioning[limit:], _TRACES_PER_READ)):
        if some and len(found) < limit:
            content = _find_in_values(reader, text, pattern, [row["trace_id"] for row in some])
            found += [
                ((row["at_ns"], *key), _excerpt(*content[key], text))
                for row in some
                if (key := (row["run_id"], row["trace_id"])) in content
            ]
    return found[:limit]


def _find_in_values(
    reader: Reader, text: str, pattern: str, trace_ids: list[str]
) -> dict[tuple[str, str], tuple[str, str]]:
    """By run and trace: the first span that has the text, and the bytes around it."""
    # No stored text holds a NUL, so that is what keeps the pieces apart.
    stored = r"concat(input, '\0', output, '\0', arrayStringConcat(payloads, '\0'))"
    # A search for a key with its colon is meant for the JSON itself.
    values = stored if '":' in text else rf"replaceRegexpAll({stored}, {{structure:String}}, '\0')"
    rows = reader.query(
        rf"""
        WITH
            concat(if({_IS_OWN_ID}, {{text:String}}, ''), '\0', name, '\0', error, '\0', {values})
                AS content,
            {_position("content", text)} AS at,
            substring(content, greatest(at - {_BYTES_BEFORE}, 1), {{size:UInt32}}) AS around
        SELECT run_id, trace_id, argMinIf(
            (span_id, toValidUTF8(around)),
            (start_ns, span_id),
            at > 0
        ) AS earliest
        FROM steps FINAL WHERE {IN_TRACES} AND NOT deleted AND {_MENTIONS}
        GROUP BY run_id, trace_id HAVING max(at) > 0
        """,
        {
            "trace_ids": trace_ids,
            "text": text,
            "patterns": [pattern],
            "from_match": f"(?s){pattern}.*",
            "structure": _STRUCTURE,
            "size": _BYTES_BEFORE + len(json.dumps(json.dumps(text))) + _BYTES_AFTER,
        },
    )
    return {(row["run_id"], row["trace_id"]): row["earliest"] for row in rows}


def _spellings(character: str) -> str:
    """A pattern for it in either case: as typed, as JSON has it, and as JSON within JSON has it."""
    cases = {case for case in (character, character.lower(), character.upper()) if len(case) == 1}
    forms = [rf"\x{ord(case):02x}" if case.isascii() else case for case in sorted(cases)]
    if character.isascii() and character.isalnum():
        return f"[{''.join(forms)}]"
    for case in sorted(cases):
        units = re.findall("....", case.encode("utf-16-be", "surrogatepass").hex())
        forms.append("".join(rf"\\+u(?i:{unit})" for unit in units))
    if character in _SHORT_ESCAPES:
        forms.append(r"\\+" + _SHORT_ESCAPES[character])
    return f"(?:{'|'.join(forms)})"


def _position(column: str, text: str) -> str:
    """SQL for the byte at which the text begins, or 0. The pattern is much the slower way."""
    if re.fullmatch(r"[A-Za-z0-9 _.-]+", text):
        return f"positionCaseInsensitive({column}, {{text:String}})"
    before = f"length(replaceRegexpOne({column}, {{from_match:String}}, ''))"
    return f"({before} + 1) % (length({column}) + 1)"


def _excerpt(span_id: str, stored: str, text: str) -> Excerpt:
    # Cutting by bytes may have split a character at either end.
    stored = stored.strip("\ufffd")
    for form in (_ESCAPE.sub(_unescaped, stored), stored):
        if found := re.search(re.escape(text), form, re.IGNORECASE):
            before = _OPENING.split(form[: found.start()])[-1]
            return Excerpt(span_id, before, found[0], _CLOSING.split(form[found.end() :])[0])
    return Excerpt(span_id, "", "", stored.replace("\0", " "))


def _unescaped(escapes: re.Match[str]) -> str:
    literal = re.sub(r"\\+", r"\\", escapes[0])
    return str(json.loads(f'"{literal}"'))
