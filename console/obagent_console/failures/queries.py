"""Reads what some instances did: every step beneath each, and their runs' metadata."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from obagent_collector.store.chunking import chunks
from obagent_collector.store.reader import IN_TRACES, Reader
from obagent_console.modules.instances import Outcome
from obagent_console.modules.queries import VERSION

# Past this, the older instances are left out.
MAX_STEPS: Final = 200_000
_BATCH_SIZE: Final = 250


class Step(NamedTuple):
    """`name` is a module's key, or a tool's or model's. `says_error`: output starts "error"."""

    span_id: str
    caller: str
    type: str
    name: str
    version: str
    status: str
    ok: bool | None
    error_type: str
    error: str
    says_error: bool


class InstanceSteps(NamedTuple):
    """`steps` has its trace's, by their caller."""

    outcome: Outcome
    own: Step
    steps: dict[str, list[Step]]
    metadata: dict[str, str]
    tags: list[str]

    def descendants(self) -> Iterator[Step]:
        seen, waiting = {self.own.span_id}, [self.own]
        while waiting:
            for step in self.steps.get(waiting.pop().span_id, ()):
                if step.span_id not in seen:
                    seen.add(step.span_id)
                    waiting.append(step)
                    yield step


def read_steps(reader: Reader, outcomes: Sequence[Outcome]) -> list[InstanceSteps]:
    """Of as many of the latest as `MAX_STEPS` allows, the latest first."""
    found, room = [], MAX_STEPS
    for some in chunks(outcomes[::-1], _BATCH_SIZE):
        given = {"trace_ids": list({one.trace_id for one in some})}
        rows = reader.query(
            f"""
            -- The requested model, since a failed call has no response to name one.
            WITH if(request_model != '', request_model, model) AS asked
            SELECT trace_id, span_id, caller, toString(type) AS type, {VERSION} AS version,
                multiIf(s.type = 'module', module_key, s.type = 'llm', asked, s.name) AS name,
                status, ok, error_type, leftUTF8(error, 1000) AS error,
                toBool(match(left(output, 20), '(?i)^[^a-z]*error[^a-z_]')) AS says_error
            FROM current_steps AS s WHERE {IN_TRACES} AND s.type IN ('module', 'llm', 'tool')
            ORDER BY trace_id, end_ns, span_id LIMIT {room}
            """,
            given,
        )
        room -= len(rows)
        cut_trace = None if room else rows[-1]["trace_id"]
        steps: dict[str, dict[str, list[Step]]] = defaultdict(lambda: defaultdict(list))
        by_id = {}
        for row in rows:
            if (trace_id := row.pop("trace_id")) != cut_trace:
                by_id[trace_id, row["span_id"]] = step = Step(**row)
                steps[trace_id][step.caller].append(step)
        runs = reader.query(
            "SELECT run_id, metadata, tags FROM oa_run_index WHERE trace_id IN "
            "{trace_ids:Array(String)} AND (notEmpty(metadata) OR notEmpty(tags))",
            given,
        )
        labels = {run["run_id"]: (run["metadata"], run["tags"]) for run in runs}
        found += [
            InstanceSteps(one, own, steps[one.trace_id], *labels.get(one.run_id, ({}, [])))
            for one in some
            if (own := by_id.get((one.trace_id, one.inst_id)))
        ]
        if not room:
            break
    return found
