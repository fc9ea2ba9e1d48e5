"""The page “Make a test”: a run's file, and the pytest code that replays it."""

import re
from typing import Any

from fastapi import APIRouter, Request, Response

from obagent_collector.store.reader import IN_TRACES
from obagent_console.reads.rows import Run
from obagent_console.rendering.code import code
from obagent_console.run.loading import TheRuns
from obagent_console.web.dependencies import TheReader
from obagent_console.web.templating import page

_TEST = """from pathlib import Path

from obagent_otel.testing import replay


def test_{name}():
    with replay(Path(__file__).with_name("{name}.jsonl"){only}) as played:
        # Call your program as production did.{slots}
        from app import main

        main(played.slots)

    {check}
"""

router = APIRouter(include_in_schema=False)


@router.get("/runs/{run_id}/test")
def make_a_test(request: Request, reader: TheReader, runs: TheRuns, run_id: str) -> Response:
    run = runs.find(run_id).run
    [others] = reader.query(
        "SELECT count() AS n FROM oa_run_index "
        "WHERE trace_id = {trace_id:String} AND run_id != {run_id:String}",
        {"trace_id": run.trace_id, "run_id": run.run_id},
    )
    instances = reader.query(
        "SELECT module_key, is_root, output NOT IN ('', 'null') AS has_output, ended_at, "
        "arrayMap(x -> JSONExtractString(x, 'key'), JSONExtractArrayRaw(slots)) AS keys "
        f"FROM oa_module_inst WHERE {IN_TRACES} AND run_id = {{run_id:String}} AND finished "
        "ORDER BY is_root DESC, started_at",
        {"trace_ids": [run.trace_id], "run_id": run.run_id},
    )
    # What a program wrote must not become code: keys are escaped, and the name keeps to ASCII.
    slots: list[str] = next((row["keys"] for row in instances if row["keys"]), [])
    keys = ", ".join(ascii(key[:40]) for key in slots[:6])
    name = f"{re.sub(r'[^A-Za-z0-9]+', '_', run.agent).strip('_')[:40] or 'run'}_{run.run_id[:8]}"
    has_worked = run.status == "success" and run.ok is not False
    source = _TEST.format(
        name=name,
        only=f', run_id="{run.run_id}"' * bool(others["n"]),
        slots=f" played.slots has {keys}." * bool(keys),
        check=_same_output(run, instances) if has_worked else "assert played.run.ok",
    )
    return page(
        request,
        "datasets/test.html",
        run=run,
        file=f"{name}.jsonl",
        source=source,
        highlighted=code(source, "python"),
        has_worked=has_worked,
        is_finished=run.status not in ("running", "lost"),
    )


def _same_output(run: Run, instances: list[dict[str, Any]]) -> str:
    """An assertion on the run's output or, if it has none, on the last module's."""
    answering = (row for row in instances if row["has_output"])
    last = max(answering, key=lambda row: (row["is_root"], row["ended_at"]), default=None)
    if last is None:
        return "assert played.run.ok"
    if last["is_root"]:
        return "assert played.run.output == played.recorded.output"
    module = f"modules({run.local_name(last['module_key'])!a})[-1]"
    return f"assert played.run.{module}.output == played.recorded.{module}.output"
