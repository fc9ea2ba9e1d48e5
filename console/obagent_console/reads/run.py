"""Reads one run. Every query names the trace, since that is how the tables are ordered."""

import re
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Final, NamedTuple

from obagent_collector.store import Store
from obagent_console.reads.rows import (
    Alert,
    Annotation,
    ContextSpan,
    Definition,
    FlatRun,
    FlowNode,
    Instance,
    Payload,
    Run,
    as_rows,
    columns,
    parsed,
)

_OF_RUN: Final = "trace_id = {trace_id:String} AND run_id = {run_id:String}"
_RUN_ID: Final = re.compile("[0-9a-f]{8,32}")
# A query of one run spends its time in planning, which several can do at once.
_READERS: Final = ThreadPoolExecutor(max_workers=4, thread_name_prefix="obagent-read-run")


class RunKey(NamedTuple):
    run_id: str
    trace_id: str


def find_run(store: Store, run_id: str) -> RunKey | None:
    """The run with this id, or the only one whose id begins with these 8 or more digits."""
    run_id = run_id.strip().lower()
    if not _RUN_ID.fullmatch(run_id):
        return None
    matches = "run_id = {id:String}" if len(run_id) == 32 else "startsWith(run_id, {id:String})"
    found = store.query(
        f"SELECT run_id, trace_id FROM oa_run_index WHERE {matches} "
        "ORDER BY started_at, trace_id LIMIT 1 BY run_id LIMIT 2",
        {"id": run_id},
    )
    return RunKey(**found[0]) if len(found) == 1 else None


def read_revision(store: Store, key: RunKey) -> str:
    """A token that changes whenever a row of the run does, also when it only turns lost."""
    [row] = store.query(
        "SELECT hex(sum(cityHash64("
        "span_id, toString(status), generation, finished, spans_read, revision, digest"
        ")) + ifNull((SELECT sum(cityHash64(annotation_id, toString(version))) "
        f"FROM annotations FINAL WHERE {_OF_RUN}), 0)) AS token FROM current_steps WHERE {_OF_RUN}",
        key._asdict(),
    )
    return str(row["token"])


def read_run(store: Store, key: RunKey) -> FlatRun | None:
    """The queries see no one snapshot, so rows of a live run may name rows that are not there."""

    def select(row_type: type, view: str, order: str) -> Future[list[dict[str, Any]]]:
        sql = f"SELECT {columns(row_type)} FROM {view} WHERE {_OF_RUN} ORDER BY {order}"
        return _READERS.submit(store.query, sql, key._asdict())

    definitions = _READERS.submit(_read_definitions, store, key)
    nodes = select(FlowNode, "oa_flow_node", "inst_id, seq, started_at, node_id")
    instances = select(Instance, "oa_module_inst", "started_at, inst_id")
    context_spans = select(ContextSpan, "oa_context", "started_at, span_id")
    payloads = select(Payload, "oa_payload", "payload_scope, number")
    annotations = select(Annotation, "oa_annotation", "created_at, annotation_id")
    family = store.query(
        f"SELECT {columns(Run)} FROM runs_of(trace_ids = {{trace_ids:Array(String)}}) "
        "WHERE {run_id:String} IN (run_id, parent_run_id) "
        "ORDER BY run_id != {run_id:String}, started_at",
        {"trace_ids": [key.trace_id], "run_id": key.run_id},
    )
    if not family or family[0]["run_id"] != key.run_id:
        return None
    run, *nested_runs = as_rows(Run, family)
    alerts = select(Alert, "oa_alert", "created_at, alert_id").result() if run.alerts else []
    flow_nodes = as_rows(FlowNode, nodes.result())
    for node, row in zip(flow_nodes, nodes.result(), strict=True):
        if node.type == "note":
            # The one output that is plain text and not JSON.
            node.output = row["output"]
    return FlatRun(
        run=run,
        nested_runs=nested_runs,
        definitions=definitions.result(),
        instances=as_rows(Instance, instances.result()),
        flow_nodes=flow_nodes,
        alerts=as_rows(Alert, alerts),
        context_spans=as_rows(ContextSpan, context_spans.result()),
        payloads=as_rows(Payload, payloads.result()),
        annotations=as_rows(Annotation, annotations.result()),
    )


def _read_definitions(store: Store, key: RunKey) -> list[Definition]:
    """One fingerprint may have come with several displays. This run's own is preferred.

    With no fingerprint, another run's display says nothing about this one.
    """
    used = f"SELECT module_key, fingerprint FROM oa_module_inst WHERE {_OF_RUN}"
    found = store.query(
        f"""
        SELECT module_key, fingerprint, kind, title, structure,
            if(fingerprint = '' AND structure_id != own_id, '', known.display) AS display
        FROM (
            SELECT
                toString(module_key) AS module_key, toString(fingerprint) AS fingerprint,
                argMin(toString(kind), started_at) AS kind, argMin(title, started_at) AS title,
                max(toString(structure_id)) AS own_id
            FROM oa_module_inst WHERE {_OF_RUN} GROUP BY module_key, fingerprint
        ) AS used
        GLOBAL LEFT JOIN (
            SELECT module_key, fingerprint, structure_id, structure, display
            FROM structures WHERE (module_key, fingerprint) GLOBAL IN ({used})
        ) AS known USING (module_key, fingerprint)
        ORDER BY module_key, fingerprint, structure_id = own_id DESC, structure_id
        LIMIT 1 BY module_key, fingerprint
        SETTINGS join_use_nulls = 0
        """,
        key._asdict(),
    )
    return as_rows(Definition, found)


def read_span(store: Store, key: RunKey, span_id: str) -> dict[str, Any] | None:
    """A span as it was received. For one that is still open, its latest marker."""
    found = store.query(
        """
        SELECT
            trace_id, span_id, parent_id, name, kind, start_ns, end_ns, status_code,
            status_message, is_marker, attributes, events, links, toString(origin) AS origin
        FROM spans
        WHERE trace_id = {trace_id:String} AND if(is_marker, parent_id, span_id) = {span_id:String}
        ORDER BY is_marker, end_ns DESC, digest DESC
        LIMIT 1
        """,
        {"trace_id": key.trace_id, "span_id": span_id.lower()},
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
