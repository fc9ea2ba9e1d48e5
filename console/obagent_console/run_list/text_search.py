"""Finds a text in the rows of some runs, however JSON spelled it."""

import json
import re
from dataclasses import dataclass
from typing import Final

from obagent_collector.store.reader import Reader, of_traces
from obagent_console.reads.filters import Conditions

_BYTES_BEFORE: Final = 90
_BYTES_AFTER: Final = 300
# An excerpt keeps to the JSON string that holds the match.
_OPENING: Final = re.compile(r'(?:":|[,\[{]) ?"')
_CLOSING: Final = re.compile(r'"(?:, ?"|[\]}])')
_ESCAPE: Final = re.compile(r'(?:\\+u[0-9a-fA-F]{4})+|\\+[nrt"]')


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

    Only the days and traces of those runs are read.
    """
    # Folding the case of any letter is several times slower than folding that of ASCII.
    is_simple = all(letter.isascii() or letter.lower() == letter.upper() for letter in text)
    folded = "CaseInsensitive" if is_simple else "CaseInsensitiveUTF8"
    position = f"multiSearchFirstPosition{folded}(text, {{spellings:Array(String)}})"
    if not is_simple:
        position = f"length(leftUTF8(text, {position}))"
    found = reader.query(
        f"""
        SELECT toUnixTimestamp64Nano(listed_at) AS at_ns, run_id, trace_id, span_id, excerpt
        FROM (SELECT run_id, trace_id, listed_at FROM oa_run_index WHERE {runs}) AS listed
        GLOBAL JOIN (
            SELECT run_id, trace_id, argMin(t.span_id, (started_at, t.span_id)) AS span_id, argMin(
                toValidUTF8(substring(text, greatest({position} - {_BYTES_BEFORE}, 1),
                    {_BYTES_BEFORE + _BYTES_AFTER} + {{longest:UInt32}})),
                (started_at, t.span_id)
            ) AS excerpt
            FROM oa_text AS t
            WHERE {of_traces(f"(SELECT trace_id FROM oa_run_index WHERE {runs})")}
                AND multiSearchAny{folded}(text, {{spellings:Array(String)}})
            GROUP BY run_id, trace_id
        ) AS matched USING (run_id, trace_id)
        ORDER BY listed_at {direction}, run_id {direction}
        LIMIT {{limit:UInt32}}
        """,
        runs.values
        | {
            "spellings": (spellings := _spellings(text)),
            "longest": max(len(spelling.encode()) for spelling in spellings),
            "limit": limit,
        },
    )
    return [
        (
            (row["at_ns"], row["run_id"], row["trace_id"]),
            _excerpt(row["span_id"], row["excerpt"], text),
        )
        for row in found
    ]


def _spellings(text: str) -> list[str]:
    """As typed and as stored in JSON, and both again for a string that itself holds JSON."""
    inner = [text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]]
    return sorted({*inner, *(json.dumps(one, ensure_ascii=False)[1:-1] for one in inner)})


def _excerpt(span_id: str, stored: str, text: str) -> Excerpt:
    # Cutting by bytes may have split a character at either end.
    stored = stored.strip("\ufffd")
    for form in (_ESCAPE.sub(_unescaped, stored), stored):
        if found := re.search(re.escape(text), form, re.IGNORECASE):
            before = _OPENING.split(form[: found.start()])[-1]
            return Excerpt(span_id, before, found[0], _CLOSING.split(form[found.end() :])[0])
    return Excerpt(span_id, "", "", stored)


def _unescaped(escapes: re.Match[str]) -> str:
    literal = re.sub(r"\\+", r"\\", escapes[0])
    return str(json.loads(f'"{literal}"'))
