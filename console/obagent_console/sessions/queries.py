"""Reads sessions: the list of them, and the runs of one with their questions and answers."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final, NamedTuple

from obagent_collector.store.reader import IN_TRACES, Reader, of_traces
from obagent_console.reads.filters import Conditions, Cursor, Neighbours, Paging, Period
from obagent_console.reads.rows import FlatRun, FlowNode, Instance, Payload, Run, as_rows, columns
from obagent_console.run_list.queries import PAGE_SIZE, Listed

# The steps of a session's traces. Naming their days is what keeps the read narrow.
_OF_SESSION: Final = of_traces(
    "(SELECT trace_id FROM oa_run_index WHERE session_id = {session_id:String})"
)


class SessionFilter(Paging, Period):
    q: str = ""
    project: str = ""
    agent: str = ""


@dataclass(slots=True, kw_only=True)
class Session:
    """Its last run gives `status`, `project` and `agent`."""

    at_ns: int
    place_id: str
    session_id: str
    status: str
    project: str
    agent: str
    user_id: str
    runs: int
    failed_runs: int
    first_at: datetime
    last_at: datetime

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.at_ns, self.place_id)


class SessionTotals(NamedTuple):
    input_tokens: int | None
    output_tokens: int | None
    tokens: int | None
    uncounted_calls: int
    cost_usd: float | None
    unpriced_calls: int


def read_sessions(reader: Reader, wanted: SessionFilter) -> tuple[list[Session], Neighbours]:
    """Those with a run that matches, the most recently active first. Trials are left out."""
    in_a_session = Conditions("session_id != ''", "trial_id = ''")
    where = in_a_session.within(wanted, "started_at")
    where = where.equal(project=wanted.project, agent=wanted.agent)
    if wanted.q.strip():
        clause = "positionCaseInsensitiveUTF8(concat(session_id, '\n', user_id), {q:String}) > 0"
        where = where.also(clause, q=wanted.q.strip())
    if where.values:
        # A filter chooses sessions. Each one's status and count are those of all its runs.
        matching = f"session_id GLOBAL IN (SELECT session_id FROM oa_run_index WHERE {where})"
        where = in_a_session.also(matching, **where.values)
    beyond = Conditions().beyond(wanted.cursor, wanted.direction, "at_ns, place_id")
    found = reader.query(
        f"""
        SELECT
            toUnixTimestamp64Nano(max(started_at)) AS at_ns, max(run_id) AS place_id, session_id,
            argMax(r.status, started_at) AS status, argMax(r.project, started_at) AS project,
            argMax(r.agent, started_at) AS agent, max(r.user_id) AS user_id, count() AS runs,
            countIf(r.status IN ('failed', 'halted')) AS failed_runs,
            min(started_at) AS first_at, max(started_at) AS last_at
        FROM (SELECT * FROM oa_run_index WHERE {where}) AS r
        GROUP BY session_id HAVING {beyond}
        ORDER BY at_ns {wanted.direction}, place_id {wanted.direction} LIMIT {PAGE_SIZE + 1}
        """,
        where.values | beyond.values,
    )
    return wanted.page_of(as_rows(Session, found), PAGE_SIZE)


def read_session_runs(reader: Reader, session_id: str) -> list[Listed]:
    """The oldest first. A run that another of the session started is part of that one's turn."""
    found = reader.query(
        "SELECT toUnixTimestamp64Nano(listed_at) AS at_ns, run_id, trace_id, parent_run_id "
        "FROM oa_run_index WHERE session_id = {session_id:String} ORDER BY started_at, run_id",
        {"session_id": session_id},
    )
    ids = {row["run_id"] for row in found}
    outermost = [row for row in found if row["parent_run_id"] not in ids] or found
    return [Listed(row["at_ns"], row["run_id"], row["trace_id"]) for row in outermost]


def read_session_totals(reader: Reader, session_id: str) -> SessionTotals:
    [row] = reader.query(
        """
        SELECT
            sum(r.input_tokens) AS input_tokens, sum(r.output_tokens) AS output_tokens,
            coalesce(input_tokens + output_tokens, input_tokens, output_tokens) AS tokens,
            sum(r.uncounted_calls) AS uncounted_calls,
            sum(r.cost_usd) AS cost_usd,
            sum(r.unpriced_calls) AS unpriced_calls
        FROM oa_run AS r WHERE session_id = {session_id:String}
        """,
        {"session_id": session_id},
    )
    return SessionTotals(**row)


def read_anchored(reader: Reader, session_id: str) -> set[str]:
    """The ids of the runs in the session's traces that declare a round anchor."""
    sql = f"SELECT run_id FROM current_steps WHERE {_OF_SESSION} AND is_root AND round_anchor != ''"
    return {row["run_id"] for row in reader.query(sql, {"session_id": session_id})}


def read_outlines(reader: Reader, runs: Sequence[Run]) -> list[FlatRun]:
    """Each run's modules, model calls and what failed, with no content."""
    work = "run_id, status, ok, started_at, duration_ms"
    instances = _by_run(reader, runs, f"inst_id, module_key, title, {work} FROM oa_module_inst")
    nodes = _by_run(
        reader,
        runs,
        f"inst_id, node_id, seq, type, fanout_group, callee_inst_id, is_embedding, {work} "
        "FROM oa_flow_node",
        "type IN ('call', 'llm') OR ok = false OR status IN ('failed', 'halted')",
    )
    return [
        FlatRun(
            run=run,
            instances=[Instance(**row) for row in instances[run.run_id]],
            flow_nodes=[FlowNode(**row) for row in nodes[run.run_id]],
            definitions=[],
            alerts=[],
            context_spans=[],
            payloads=[],
        )
        for run in runs
    ]


def read_instances(
    reader: Reader, runs: Sequence[Run], inst_ids: Collection[str]
) -> dict[tuple[str, str], Instance]:
    """By run id and instance id."""
    select = f"run_id, {columns(Instance)} FROM oa_module_inst"
    found = _by_run(reader, runs, select, "inst_id IN {ids:Array(String)}", ids=list(inst_ids))
    return {
        (run_id, instance.inst_id): instance
        for run_id, rows in found.items()
        for instance in as_rows(Instance, rows)
    }


def read_calls(
    reader: Reader, runs: Sequence[Run], node_ids: Collection[str]
) -> dict[tuple[str, str], FlowNode]:
    """Model calls, by run id and node id."""
    select = f"run_id, {columns(FlowNode)} FROM oa_flow_node"
    where = "type = 'llm' AND node_id IN {ids:Array(String)}"
    found = _by_run(reader, runs, select, where, ids=list(node_ids))
    return {
        (run_id, call.node_id): call
        for run_id, rows in found.items()
        for call in as_rows(FlowNode, rows)
    }


def read_payloads(
    reader: Reader, runs: Sequence[Run], wanted: Collection[tuple[str, int]]
) -> defaultdict[str, list[Payload]]:
    """Those with these scopes and numbers, by run id."""
    payloads = defaultdict(list)
    if wanted:
        found = reader.query(
            f"SELECT run_id, {columns(Payload)} FROM oa_payload "
            "WHERE trace_id IN {trace_ids:Array(String)} "
            "AND (payload_scope, number) IN {wanted:Array(Tuple(String, Int64))}",
            {"trace_ids": [run.trace_id for run in runs], "wanted": list(wanted)},
        )
        for row, payload in zip(found, as_rows(Payload, found), strict=True):
            payloads[row["run_id"]].append(payload)
    return payloads


def _by_run(
    reader: Reader, runs: Sequence[Run], select: str, where: str = "true", **values: object
) -> defaultdict[str, list[dict[str, Any]]]:
    rows = defaultdict(list)
    sql = f"SELECT {select} WHERE {IN_TRACES} AND ({where}) ORDER BY started_at"
    for row in reader.query(sql, {"trace_ids": [run.trace_id for run in runs], **values}):
        rows[row.pop("run_id")].append(row)
    return rows
