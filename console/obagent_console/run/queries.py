"""Reads one run. Every query names the trace, since that is how the tables are ordered."""

import re
from collections import defaultdict
from typing import Any, Final, NamedTuple

from obagent_collector.store.chunking import chunks
from obagent_collector.store.reader import Reader
from obagent_collector.store.tables.runs import RUN_COLUMNS, unpacked_run
from obagent_console.reads.rows import (
    Annotation,
    Definition,
    FlatRun,
    Run,
    as_rows,
    columns,
    parsed,
)
from obagent_console.run.steps import BOUNDED_COLUMNS, STEP_COLUMNS, RunSteps, Step

_OF_RUN: Final = "trace_id = {trace_id:String} AND run_id = {run_id:String}"
_IN_TRACE: Final = "trace_id = {trace_id:String} AND toDate(started_at) IN {days:Array(Date)}"
# `identity` hides the run from its index, after which FINAL would read every overlapping part.
_STEPS_OF_RUN: Final = f"""steps AS s FINAL
WHERE {_IN_TRACE} AND identity(run_id) = {{run_id:String}} AND NOT deleted"""
# A trace of more is read without its largest values, since reading takes five times as much.
_MAX_WHOLE_BYTES: Final = 160 * 2**20
# Keys are the producer's, and a server takes only so much in one parameter.
_VERSIONS_PER_QUERY: Final = 200
_RUN_ID: Final = re.compile("[0-9a-f]{8,32}")


class RunKey(NamedTuple):
    run_id: str
    trace_id: str
    # Those on which the trace has rows.
    days: tuple[str, ...]

    @property
    def parameters(self) -> dict[str, Any]:
        return self._asdict() | {"days": list(self.days)}


class Summary(NamedTuple):
    """A run's row in `runs`, which says where the rest of it is and what there is to ask for."""

    key: RunKey
    run: Run
    # A token that changes whenever a row of the run does, also when it only turns lost.
    revision: str
    is_live: bool
    nested_runs: int
    may_be_annotated: bool
    # Of its whole trace.
    size_bytes: int


def find_run(reader: Reader, run_id: str) -> Summary | None:
    """The run with this id, or the only one whose id begins with these 8 or more digits."""
    run_id = run_id.strip().lower()
    if not _RUN_ID.fullmatch(run_id):
        return None
    matches = "run_id = {id:String}" if len(run_id) == 32 else "startsWith(run_id, {id:String})"
    found = reader.query(
        f"SELECT {RUN_COLUMNS} FROM runs FINAL WHERE {matches} AND NOT deleted "
        "ORDER BY start_ns, trace_id LIMIT 1 BY run_id LIMIT 2",
        {"id": run_id},
    )
    if len(found) != 1:
        return None
    row = unpacked_run(found[0])
    return Summary(
        RunKey(row["run_id"], row["trace_id"], tuple(row["days"])),
        as_rows(Run, [row])[0],
        row["revision"] + ("-live" if row["is_live"] and row["has_open_steps"] else ""),
        bool(row["is_live"]),
        row["nested_runs"],
        row["may_be_annotated"],
        row["size_bytes"],
    )


def read_run(reader: Reader, summary: Summary) -> FlatRun:
    """The queries see no one snapshot, so the header of a live run may not add up to its rows."""
    parameters = summary.key.parameters
    if summary.size_bytes <= _MAX_WHOLE_BYTES:
        stored = reader.query(f"SELECT {STEP_COLUMNS} FROM {_STEPS_OF_RUN}", parameters)
    else:
        count = summary.run.instances + summary.run.llm_calls + summary.run.tool_calls
        limit = {"max_bytes": _MAX_WHOLE_BYTES // max(count, 1)}
        sql = f"SELECT {BOUNDED_COLUMNS} FROM {_STEPS_OF_RUN}"
        stored = reader.query(sql, parameters | limit, {"max_threads": 1})
    steps = RunSteps(stored, summary.is_live)
    nested_runs, annotations = [], []
    if summary.nested_runs:
        nested_runs = reader.query(
            f"SELECT {RUN_COLUMNS} FROM runs FINAL WHERE trace_id = {{trace_id:String}} "
            "AND parent_run_id = {run_id:String} AND run_id != {run_id:String} AND NOT deleted "
            "ORDER BY start_ns",
            parameters,
        )
    if summary.may_be_annotated:
        annotations = reader.query(
            f"SELECT {columns(Annotation)} FROM oa_annotation WHERE {_OF_RUN} "
            "ORDER BY created_at, annotation_id",
            parameters,
        )
    return FlatRun(
        run=summary.run,
        nested_runs=as_rows(Run, map(unpacked_run, nested_runs)),
        instances=steps.instances(),
        flow_nodes=steps.flow_nodes(),
        alerts=steps.alerts(),
        context_spans=steps.context_spans(),
        payloads=steps.payloads(),
        parents=steps.parents(),
        heard_at=steps.heard_at(),
        definitions=_read_definitions(reader, steps.of_type("module")),
        annotations=as_rows(Annotation, annotations),
    )


def _read_definitions(reader: Reader, modules: list[Step]) -> list[Definition]:
    """One fingerprint may have come with several displays. This run's own is preferred.

    With no fingerprint, another run's display says nothing about this one.
    """
    used: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for module in modules:
        used[module["module_key"], module["fingerprint"]].append(module)
    own_ids = {version: max(step["structure_id"] for step in used[version]) for version in used}
    known: dict[tuple[str, str], Step] = {}
    for versions in chunks(list(used), _VERSIONS_PER_QUERY):
        found = reader.query(
            """
            SELECT module_key, fingerprint, structure_id, structure, display FROM structures
            WHERE (module_key, fingerprint) IN {versions:Array(Tuple(String, String))}
            ORDER BY structure_id IN {own:Array(String)} DESC, structure_id
            LIMIT 1 BY module_key, fingerprint
            """,
            {"versions": versions, "own": [own_ids[version] for version in versions]},
        )
        known |= {(row["module_key"], row["fingerprint"]): row for row in found}
    definitions = []
    for version, (first, *_) in sorted(used.items()):
        row = first | {"title": first["name"], "structure": "", "display": ""}
        row |= known.get(version, {})
        if not row["fingerprint"] and row["structure_id"] != own_ids[version]:
            row["display"] = ""
        definitions.append(row)
    return as_rows(Definition, definitions)


def read_span(reader: Reader, key: RunKey, span_id: str) -> dict[str, Any] | None:
    """A span as it was received. For one that is still open, its latest marker."""
    found = reader.query(
        f"""
        SELECT
            trace_id, span_id, parent_id, name, kind, start_ns, end_ns, status_code,
            status_message, is_marker, attributes, events, links, toString(origin) AS origin
        FROM spans
        WHERE {_IN_TRACE} AND if(is_marker, parent_id, span_id) = {{span_id:String}}
        ORDER BY is_marker, end_ns DESC, digest DESC
        LIMIT 1
        """,
        key.parameters | {"span_id": span_id.lower()},
    )
    if not found:
        return None
    span = found[0]
    origin = parsed(span.pop("origin"))
    return {
        **span,
        "attributes": parsed(span["attributes"]) or {},
        "events": parsed(span["events"]) or [],
        "links": parsed(span["links"]) or [],
        **(origin if isinstance(origin, dict) else {}),
    }
