"""Reads the instances of one module: how each went, its scores, and what it was given."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Final, NamedTuple

from obagent_collector.store.reader import IN_TRACES, Reader
from obagent_console.modules.queries import (
    OF_MODULE,
    OF_VERSION,
    OUTCOMES_OF_MODULE,
    VERSION,
    Version,
)
from obagent_console.reads.rows import Json, as_rows, columns, parsed
from obagent_semconv.payloads import with_last_messages

PAGE_SIZE: Final = 25
# Of each version. This many settle any question that a comparison can.
MAX_COMPARED: Final = 5_000
_MAX_SHOWN_CHARS: Final = 100_000


@dataclass(slots=True, kw_only=True)
class Outcome:
    """Tokens and cost include what the instance called, and are None unless they are complete."""

    run_id: str
    trace_id: str
    inst_id: str
    version: str
    slots_hash: str
    status: str
    ok: bool | None
    started_at: datetime
    duration_ms: float
    tokens: int | None
    whole_cost_usd: float | None
    models: list[str]
    environment: str


@dataclass(slots=True, kw_only=True)
class Content:
    inst_id: str
    scope: str = ""
    slots: Json = None
    output: Json = None
    error: str = ""
    withheld: bool = False


@dataclass(slots=True)
class Scores:
    """By the name of the score: each instance's mean, and each version's with its count."""

    of_instance: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    of_version: dict[str, dict[str, tuple[float, int]]] = field(
        default_factory=lambda: defaultdict(dict)
    )


class Call(NamedTuple):
    """An instance in a run. `caller` is the id of the instance that called it."""

    trace_id: str
    inst_id: str
    caller: str
    module_key: str
    fingerprint: str
    variant: str


_SELECT_OUTCOMES: Final = f"""
    WITH {VERSION} AS version,
        if(uncounted_calls = 0, input_tokens + output_tokens, NULL) AS tokens,
        if(unpriced_calls = 0, cost_usd, NULL) AS whole_cost_usd
    SELECT {columns(Outcome)}
"""
ANY_OUTCOMES: Final = f"{_SELECT_OUTCOMES} FROM oa_module_outcome"
_OUTCOMES: Final = f"{_SELECT_OUTCOMES} FROM {OUTCOMES_OF_MODULE} WHERE {OF_MODULE}"
_SCORED: Final = f"{OF_MODULE} AND score IS NOT NULL AND inst_id != ''"


def read_outcomes(
    reader: Reader, module_key: str, version: Version, *, only_scored: bool = False
) -> list[Outcome]:
    """The latest `MAX_COMPARED`, oldest first."""
    scored = f"AND inst_id GLOBAL IN (SELECT inst_id FROM oa_annotation WHERE {_SCORED})"
    # A variant may also have run on other days, under a fingerprint.
    days = "AND toDate(started_at) BETWEEN {first:Date} AND {last:Date}" * (not version.is_variant)
    seen = {"first": version.first_seen.date(), "last": version.last_seen.date()}
    found = reader.query(
        f"{_OUTCOMES} AND {OF_VERSION} {days} {scored * only_scored} "
        f"ORDER BY started_at DESC, inst_id LIMIT {MAX_COMPARED}",
        {"key": module_key, "id": version.id, **seen},
    )
    return as_rows(Outcome, reversed(found))


def read_page(
    reader: Reader, module_key: str, version_id: str | None, offset: int
) -> list[Outcome]:
    """Failures first, then the latest. One more than a page, if there is more."""
    found = reader.query(
        f"{_OUTCOMES} AND {'1' if version_id is None else OF_VERSION} "
        "ORDER BY ifNull(ok, true), started_at DESC, inst_id "
        f"LIMIT {PAGE_SIZE + 1} OFFSET {{offset:UInt32}}",
        {"key": module_key, "id": version_id or "", "offset": offset},
    )
    return as_rows(Outcome, found)


def read_scores(reader: Reader, module_key: str) -> Scores:
    """A score on a flow node counts for its instance, and an instance counts once."""
    found = reader.query(
        f"SELECT name, inst_id, any({VERSION}) AS version, avg(score) AS mean FROM oa_annotation "
        f"WHERE {_SCORED} GROUP BY name, trace_id, inst_id ORDER BY name",
        {"key": module_key},
    )
    scores = Scores()
    for row in found:
        scores.of_instance[row["name"]][row["inst_id"]] = row["mean"]
        mean, count = scores.of_version[row["name"]].get(row["version"], (0.0, 0))
        mean += (row["mean"] - mean) / (count + 1)
        scores.of_version[row["name"]][row["version"]] = (mean, count + 1)
    return scores


def count_unfinished(reader: Reader, module_key: str, version_id: str) -> dict[str, int]:
    """By status, which is `running` or `lost`."""
    found = reader.query(
        f"SELECT status, count() AS instances FROM oa_module_inst "
        f"WHERE NOT finished AND {OF_MODULE} AND {OF_VERSION} GROUP BY status",
        {"key": module_key, "id": version_id},
    )
    return {row["status"]: row["instances"] for row in found}


def read_contents(reader: Reader, outcomes: Sequence[Outcome]) -> dict[str, Content]:
    """For a table: a very long value is its beginning, and a list of messages is its last one."""
    found = reader.query(
        f"""
        SELECT inst_id, concat(trace_id, payload_scope) AS scope, withheld,
            leftUTF8(slots, {_MAX_SHOWN_CHARS}) AS slots,
            leftUTF8(output, {_MAX_SHOWN_CHARS}) AS output, leftUTF8(error, 500) AS error
        FROM oa_module_inst WHERE {IN_TRACES} AND inst_id IN {{inst_ids:Array(String)}}
        """,
        _traces_of(outcomes) | {"inst_ids": [outcome.inst_id for outcome in outcomes]},
    )
    contents = as_rows(Content, found)
    wanted: set[str] = set()
    for content in contents:
        _join(content, wanted.add)
    if wanted:
        messages = _read_messages(reader, outcomes, wanted)
        for content in contents:
            _join(content, messages.get)
    return {content.inst_id: content for content in contents}


def _join(content: Content, find: Callable[[str], Any]) -> None:
    content.slots, content.output = with_last_messages(
        [content.slots, content.output], lambda number: find(f"{content.scope} {number}")
    )


def _read_messages(reader: Reader, outcomes: Sequence[Outcome], places: set[str]) -> dict[str, Any]:
    """By place, which is a scope and a number. Unlike `oa_payload`, it reads only their days."""
    found = reader.query(
        f"""
        SELECT concat(trace_id, payload_scope, ' ', toString(number)) AS place,
            argMin(item, (NOT finished, start_ns, span_id)) AS message
        FROM steps FINAL ARRAY JOIN payloads AS item, payload_numbers AS number
        WHERE {IN_TRACES} AND NOT deleted AND place IN {{places:Array(String)}}
        GROUP BY place
        """,
        _traces_of(outcomes) | {"places": list(places)},
    )
    return {row["place"]: parsed(row["message"]) for row in found}


def read_calls(reader: Reader, outcomes: Sequence[Outcome]) -> list[Call]:
    """Every instance in the traces of these, up to a bound that only huge runs reach."""
    found = reader.query(
        "SELECT trace_id, span_id AS inst_id, caller, module_key, fingerprint, variant "
        f"FROM current_steps WHERE type = 'module' AND {IN_TRACES} LIMIT 20000",
        _traces_of(outcomes),
    )
    return [Call(**row) for row in found]


def _traces_of(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {"trace_ids": list({outcome.trace_id for outcome in outcomes})}
