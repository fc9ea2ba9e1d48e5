"""Finds the instances that a judge has not judged yet, and reads the parts that it needs."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, Final

from obagent_collector.store.reader import Reader
from obagent_console.datasets.records import read_records
from obagent_console.modules.queries import OUTCOMES_OF_MODULE
from obagent_console.reads.filters import Conditions
from obagent_evals.judges.judgements import SKIPPED, author

Row = dict[str, Any]

_MAX_TURNS: Final = 100


def read_pending(
    reader: Reader,
    where: Conditions,
    name: str,
    version: str,
    *,
    most: int,
    last: int | None = None,
    retry: bool = False,
) -> list[Row]:
    """The `trace_id` and `inst_id` of each, newest first, from among the `last` that fit `where`.

    `retry` includes those that this version of the judge failed to score.
    """
    order = "ORDER BY started_at DESC, inst_id"
    chosen = f"SELECT trace_id, inst_id, started_at FROM {OUTCOMES_OF_MODULE} WHERE {where}"
    is_done = f"score IS NOT NULL OR startsWith(text, '{SKIPPED}: ')" if retry else "true"
    # Matched on the annotated span, since an annotation gets its `inst_id` only after settling.
    return reader.query(
        f"""
        SELECT trace_id, inst_id FROM ({chosen} {"" if last is None else f"{order} LIMIT {last}"})
        WHERE (trace_id, inst_id) GLOBAL NOT IN (
            SELECT trace_id, span_id FROM oa_annotation
            WHERE name = {{name:String}} AND author = {{author:String}} AND ({is_done})
        )
        {order} LIMIT {most}
        """,
        where.values | {"name": name, "author": author(version)},
    )


def read_cases(reader: Reader, ids: Sequence[Row], sees: Collection[str]) -> list[Row]:
    """As a dataset's lines. An annotation named `expected` gives that field."""
    if not ids:
        return []
    cases = read_records(reader, list(ids), calls="instructions" in sees, tools="flow" in sees)
    sessions = _read_sessions(reader, cases) if "session" in sees else {}
    for case in cases:
        for note in case["annotations"]:
            if note["name"] == "expected" and note["text"]:
                case["expected"] = note["text"]
        if "session" in sees:
            case["session"] = sessions.get((case["project"], case["session_id"]))
    return cases


def _read_sessions(reader: Reader, cases: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    """The input and output of each of their finished runs, oldest first."""
    roots = reader.query(
        "SELECT trace_id, root_inst_id AS inst_id FROM oa_run "
        "WHERE session_id IN {ids:Array(String)} AND project IN {projects:Array(String)} "
        "AND session_id != '' AND trial_id = '' AND parent_run_id = '' "
        "AND status NOT IN ('running', 'lost') "
        f"ORDER BY started_at, run_id LIMIT {_MAX_TURNS + 1} BY project, session_id",
        {
            "ids": list({case["session_id"] for case in cases}),
            "projects": list({case["project"] for case in cases}),
        },
    )
    sessions: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for root in read_records(reader, roots) if roots else ():
        turns = sessions[root["project"], root["session_id"]]
        flaw = next(iter(root["flaws"].values()), "")
        flaw = f"past the limit of {_MAX_TURNS}" if len(turns) == _MAX_TURNS else flaw
        turn = {"input": root["slots"], "output": root["output"]}
        turns.append(turn | {k: v for k, v in (("error", root["error"]), ("flaw", flaw)) if v})
    return sessions
