"""Reads the instances of one module: how each went, and what it was given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final, NamedTuple

from obagent_collector.store.reader import IN_TRACES, Reader
from obagent_console.modules.queries import (
    INPUT_ID,
    OF_VERSION,
    OUTCOMES_OF_MODULE,
    VERSION,
    Version,
    of_side,
)
from obagent_console.modules.traffic import OF_MODULE, Traffic
from obagent_console.reads.filters import Conditions
from obagent_console.reads.rows import Json, as_rows, columns, parsed
from obagent_evals.comparison import metrics
from obagent_semconv.payloads import with_last_messages

PAGE_SIZE: Final = 25
# For each version. More instances would hardly change a verdict.
MAX_COMPARED: Final = 5_000
_MAX_SHOWN_CHARS: Final = 100_000


@dataclass(slots=True, kw_only=True)
class Outcome(metrics.Outcome):
    trace_id: str
    version: str
    started_at: datetime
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


class Call(NamedTuple):
    """An instance in a run. `caller` is the id of the instance that called it."""

    trace_id: str
    inst_id: str
    caller: str
    module_key: str
    fingerprint: str
    variant: str


def select_outcomes(
    scores: str = "CAST(map(), 'Map(String, Float64)')",
    input_id: str = INPUT_ID,
) -> str:
    """The start of a query for `Outcome`s. The arguments are SQL for those fields."""
    return f"""
        WITH {VERSION} AS version, {input_id} AS input_id, {scores} AS scores,
            if(uncounted_calls = 0, input_tokens + output_tokens, NULL) AS tokens,
            if(unpriced_calls = 0, cost_usd, NULL) AS whole_cost_usd
        SELECT {columns(Outcome)}
    """


def instances_of(module_key: str, side: Version, traffic: Traffic) -> Conditions:
    where = traffic.of_module(module_key).also(of_side(side), id=side.id)
    # A variant may also have run on other days, under a fingerprint.
    if side.is_variant:
        return where
    days = "toDate(started_at) BETWEEN {first:Date} AND {last:Date}"
    return where.also(days, first=side.first_seen.date(), last=side.last_seen.date())


def read_outcomes(reader: Reader, where: Conditions) -> list[Outcome]:
    """The latest `MAX_COMPARED`, oldest first."""
    found = reader.query(
        f"{select_outcomes()} FROM {OUTCOMES_OF_MODULE} WHERE {where} "
        f"ORDER BY started_at DESC, inst_id LIMIT {MAX_COMPARED}",
        where.values,
    )
    return as_rows(Outcome, reversed(found))


def read_side(reader: Reader, module_key: str, side: Version, traffic: Traffic) -> list[Outcome]:
    """As `read_outcomes`, but for a long-lived version it first tries only the latest days."""
    where, needed = instances_of(module_key, side, traffic), 1.5 * MAX_COMPARED / side.instances
    if needed < 1:
        start = side.last_seen - (side.last_seen - side.first_seen) * needed
        recent = where.also("toDate(started_at) >= {recent:Date}", recent=start.date())
        if len(found := read_outcomes(reader, recent)) == MAX_COMPARED:
            return found
    return read_outcomes(reader, where)


def read_page(
    reader: Reader, module_key: str, version_id: str | None, offset: int
) -> list[Outcome]:
    """Failures first, then the latest. A page, plus one row if more follow."""
    found = reader.query(
        f"{select_outcomes()} FROM {OUTCOMES_OF_MODULE} "
        f"WHERE {OF_MODULE} AND {'1' if version_id is None else OF_VERSION} "
        "ORDER BY ifNull(ok, true), started_at DESC, inst_id "
        f"LIMIT {PAGE_SIZE + 1} OFFSET {{offset:UInt32}}",
        {"key": module_key, "id": version_id or "", "offset": offset},
    )
    return as_rows(Outcome, found)


def count_unfinished(
    reader: Reader, module_key: str, a: Version, b: Version, traffic: Traffic
) -> list[dict[str, int]]:
    """For each side, by status, which is `running` or `lost`."""
    where = traffic.of_module(module_key)
    found = reader.query(
        f"SELECT status, countIf({of_side(a, 'a')}) AS a, countIf({of_side(b, 'b')}) AS b "
        f"FROM oa_module_inst WHERE NOT finished AND {where} GROUP BY status",
        where.values | {"a": a.id, "b": b.id},
    )
    return [{row["status"]: row[side] for row in found} for side in "ab"]


def read_first_inputs(reader: Reader, run_ids: Sequence[str]) -> list[Outcome]:
    """For each run, the instance whose slots count as the run's input."""
    found = reader.query(
        f"{select_outcomes()} FROM oa_module_outcome WHERE run_id IN {{run_ids:Array(String)}} "
        "AND slots_hash != '' AND slots_hash = run_input_hash LIMIT 1 BY run_id",
        {"run_ids": list(run_ids)},
    )
    return as_rows(Outcome, found)


def read_contents(reader: Reader, outcomes: Sequence[Outcome]) -> dict[str, Content]:
    """For previews: a long value is truncated, and a list of messages keeps only its last."""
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
        _resolve_messages(content, wanted.add)
    if wanted:
        messages = _read_messages(reader, outcomes, wanted)
        for content in contents:
            _resolve_messages(content, messages.get)
    return {content.inst_id: content for content in contents}


def _resolve_messages(content: Content, find: Callable[[str], Any]) -> None:
    content.slots, content.output = with_last_messages(
        [content.slots, content.output], lambda number: find(f"{content.scope} {number}")
    )


def _read_messages(reader: Reader, outcomes: Sequence[Outcome], keys: set[str]) -> dict[str, Any]:
    """By key, which is a scope and a number. Unlike `oa_payload`, it reads only their days."""
    found = reader.query(
        f"""
        SELECT concat(trace_id, payload_scope, ' ', toString(number)) AS message_key,
            argMin(item, (NOT finished, start_ns, span_id)) AS message
        FROM current_steps ARRAY JOIN payloads AS item, payload_numbers AS number
        WHERE {IN_TRACES} AND message_key IN {{keys:Array(String)}}
        GROUP BY message_key
        """,
        _traces_of(outcomes) | {"keys": list(keys)},
    )
    return {row["message_key"]: parsed(row["message"]) for row in found}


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
