"""Make a test: a run's file, and the lines that replay it."""

import json
import re

from fastapi import APIRouter, Request, Response

from obagent_console.datasets import queries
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

    assert {check}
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
    root = queries.read_instance(reader, run, "")
    # What a program wrote must not become code: keys are escaped, and the name keeps to ASCII.
    keys = ", ".join(json.dumps(one[:40]) for one in list(root["slots"])[:6]) if root else ""
    name = f"{re.sub(r'[^A-Za-z0-9]+', '_', run.agent).strip('_')[:40] or 'run'}_{run.run_id[:8]}"
    has_worked = run.status == "success" and run.ok is not False
    source = _TEST.format(
        name=name,
        only=f', run_id="{run.run_id}"' * bool(others["n"]),
        slots=f" played.slots has {keys}." * bool(keys),
        check="played.run.output == played.recorded.output" if has_worked else "played.run.ok",
    )
    return page(
        request,
        "datasets/test.html",
        run=run,
        file=f"{name}.jsonl",
        source=source,
        highlighted=code(source, "python"),
        has_worked=has_worked,
        is_finished=root is not None,
    )
