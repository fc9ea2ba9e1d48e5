"""Keeps `runs` and `instances` in step with `steps`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

import orjson

from obagent_collector.projection.rows import Row
from obagent_collector.projection.summary import FIELDS, summarise_instances, summarise_runs
from obagent_collector.store.clickhouse.database import Database
from obagent_collector.store.settling.queue import CLOCK_SLACK_MS, PendingTrace
from obagent_collector.store.settling.step_diff import StoredStep
from obagent_collector.store.settling.trace_stats import TraceStats
from obagent_collector.store.tables.derived import insert_all
from obagent_collector.store.tables.runs import details_of
from obagent_collector.store.tables.spans import IN_TRACES
from obagent_collector.store.tables.steps import (
    GENERATION_SHIFT,
    day_of,
    display_where,
    partition_of,
)
from obagent_collector.store.tables.traces import trace_row

# Up to here all of a trace's instances are written, which costs no more than choosing among them.
_FEW_STEPS: Final = 100

_NARROW_STEPS: Final = f"""
    SELECT
        trace_id, span_id, run_id, caller, type, is_root, start_ns, end_ns, status, ok, project,
        agent, environment, release, session_id, user_id, trial_id, model, input_tokens,
        output_tokens, cached_input_tokens, cache_write_tokens, reasoning_tokens, cost, deleted,
        finished, version, module_key, fingerprint, structure_id, task_id,
        if(type = 'module', s.name, '') AS name,
        if(is_root, s.error, '') AS error,
        {display_where(f"has({sorted(FIELDS)}, pair.1)")} AS display
    FROM steps AS s FINAL WHERE {IN_TRACES}
"""
_STORED_RUNS: Final = """
    SELECT trace_id, run_id, project, start_ns, listed_ns, heard_ms, input_hash
    FROM runs FINAL
    WHERE NOT deleted AND (listed_day, trace_id) GLOBAL IN (
        SELECT arrayJoin(days), trace_id FROM traces WHERE trace_id IN {trace_ids:Array(String)}
    )
"""


def read_narrow_steps(database: Database, trace_ids: Sequence[str]) -> dict[str, list[Row]]:
    """All that a summary needs of each row, deleted ones included."""
    traces: dict[str, list[Row]] = defaultdict(list)
    for step in database.query_traces(_NARROW_STEPS, trace_ids):
        step.update(orjson.loads(step.pop("display")))
        traces[step["trace_id"]].append(step)
    return traces


def read_stored_runs(database: Database, trace_ids: Sequence[str]) -> dict[str, list[Row]]:
    traces: dict[str, list[Row]] = defaultdict(list)
    for run in database.query_traces(_STORED_RUNS, trace_ids):
        traces[run["trace_id"]].append(run)
    return traces


@dataclass(slots=True)
class Summaries:
    """Collects the summary rows of several traces, to write them together."""

    runs: list[Row] = field(default_factory=list)
    instances: list[Row] = field(default_factory=list)
    traces: list[Row] = field(default_factory=list)

    def add(
        self,
        entry: PendingTrace,
        stats: TraceStats,
        steps: list[Row],
        stored_runs: list[Row],
        stale_instances: Sequence[StoredStep] = (),
    ) -> list[Row]:
        """Returns the trace's runs."""
        runs = summarise_runs(steps)
        generation, version = _version_of(steps)
        stamp = {"generation": generation, "version": str(version)}
        stored = {run["run_id"]: run for run in stored_runs}
        has_same_inputs = all(
            run["input_hash"] == stored.get(run["run_id"], {}).get("input_hash") for run in runs
        )
        is_partial = has_same_inputs and len(steps) > _FEW_STEPS
        is_partial &= not (entry.is_rebuild or entry.has_all_changed)
        changed = entry.written | entry.former_callers if is_partial else None
        instances = summarise_instances(steps, runs, changed)
        for step in stale_instances:
            key = ("stated_key", "trace_id", "span_id", "start_ns", "project")
            instances.append({column: getattr(step, column) for column in key} | {"deleted": True})
        for row in instances:
            row.update(stamp, day=partition_of(row["start_ns"]))
        self.instances += instances

        heard = entry.heard_ms
        still_open = {step["run_id"] for step in steps if step.get("status") == "running"}
        nested = Counter(run.get("parent_run_id") for run in runs)
        for run in runs:
            run_id, details = run["run_id"], details_of(run)
            del run["question"]
            last_ms = stored.get(run_id, {}).get("heard_ms", 0)
            heard_ms = max(last_ms, heard.get(run_id, 0), heard.get("", 0))
            run["heard_ms"] = heard_ms or stats.last_received_ms
            is_ahead = run["start_ns"] // 10**6 > stats.first_received_ms + CLOCK_SLACK_MS
            run["listed_ns"] = stats.first_received_ms * 10**6 if is_ahead else run["start_ns"]
            run["details"] = details | {
                "days": stats.days,
                "revision": f"{stats.checksum:x}-{version % (2**61 - 1):x}",
                "size_bytes": stats.size_bytes,
                "has_open_steps": run_id in still_open or run["status"] == "running",
                "nested_runs": nested[run_id],
                "may_be_annotated": stats.needs_settling,
            }
            self._index_run(run, stats)
        # A run that now begins on another day, or is gone, leaves a row that nothing replaces.
        keys = set(map(_key_of, runs))
        gone = [run for run in stored_runs if _key_of(run) not in keys]
        for run in runs + gone:
            # Spans that change no step, such as annotations, still make a later summary.
            later = (version << 32 | stats.spans) << 48 | run["heard_ms"]
            run.update(generation=generation, version=str(later))
            run.update(listed_day=day_of(run["listed_ns"]), day=partition_of(run["listed_ns"]))
        self.runs += runs + [run | {"deleted": True} for run in gone]
        return runs

    def write(self, database: Database) -> None:
        """Runs go last, so that one that can be found is whole."""
        insert_all(database, "traces", self.traces)
        insert_all(database, "instances", self.instances)
        insert_all(database, "runs", self.runs)

    def _index_run(self, run: Row, stats: TraceStats) -> None:
        """Adds a row for `traces` if the run's project or day is not that of its spans."""
        days = {day_of(run["listed_ns"]), *map(str, stats.days)}
        if stats.projects > 1 or run["project"] != stats.project or len(days) > len(stats.days):
            last = {"last_end_ns": run["start_ns"], "last_received_ms": stats.last_received_ms}
            row = trace_row(run["trace_id"], run["project"], days, run["start_ns"], **last)
            self.traces.append(row)


def _key_of(run: Row) -> tuple[str, str]:
    return day_of(run["listed_ns"]), run["run_id"]


def _version_of(steps: list[Row]) -> tuple[int, int]:
    """The generation, and a number that grows whenever a step is added or replaced."""
    generation = max((step["version"] for step in steps), default=0) >> GENERATION_SHIFT
    floor = (generation << GENERATION_SHIFT) - 1
    total = sum(step["version"] - floor for step in steps if step["version"] > floor)
    return generation, generation << (GENERATION_SHIFT + 32) | total
