"""A module's instances as JSON Lines."""

import re
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from obagent_console.datasets.queries import Selection, read_examples
from obagent_console.modules.api import let_settle
from obagent_console.modules.verdicts.choosing import newest
from obagent_console.modules.verdicts.history import History
from obagent_console.run.loading import TheRuns
from obagent_console.web.answers import streamed
from obagent_console.web.dependencies import TheReader
from obagent_semconv import json_text

router = APIRouter(prefix="/api", tags=["Modules"])


@router.get("/dataset", response_class=StreamingResponse, summary="Export a module's instances")
def dataset(
    reader: TheReader, runs: TheRuns, wanted: Annotated[Selection, Query()]
) -> StreamingResponse:
    """One finished production instance a line, the newest first, with slots, output and scores.

    The `newest` version is that of one environment, by default the busiest. The header
    `Obagent-Note` then says, percent-encoded, which others were left out.
    """
    if wanted.wait:
        let_settle(reader)
    history = History.of_known(reader, runs, wanted.key)
    version, note = None, ""
    if wanted.version == "newest":
        version, wanted.environment, note = newest(reader, runs, wanted.key, wanted)
    elif wanted.version != "all":
        version = history.named(wanted.version).id
    lines = (
        "".join(f"{json_text.dumps(example)}\n" for example in batch).encode()
        for batch in read_examples(reader, wanted, version)
    )
    name = re.sub(r"[^A-Za-z0-9._-]+", "_", wanted.key)[:100].strip("._") or "dataset"
    headers = {"Content-Disposition": f'attachment; filename="{name}.jsonl"'}
    return streamed(lines, headers | ({"Obagent-Note": quote(note)} if note else {}))
