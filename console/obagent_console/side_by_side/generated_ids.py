"""Recognizes ids that were generated for one run, which are no difference between two runs."""

import json
import re
from functools import cached_property
from typing import Final

from obagent_console.reads.rows import FlatRun
from obagent_console.run.exchange import Side
from obagent_console.run.loading import LoadedRun
from obagent_console.run.messages import text_at
from obagent_console.run.threads import tool_calls

PLACEHOLDER: Final = "‹id›"
# A UUID, or what model providers give their calls, replies and items.
_ID: Final = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<![A-Za-z0-9])(?:call|toolu|tooluse|chatcmpl|resp|msg|fc|rs)[-_](?=\w*\d)\w{8,}",
    re.ASCII,
)


class GeneratedIds:
    """An id that both runs have, or that one was asked about, is data and is compared."""

    def __init__(self, a: LoadedRun, b: LoadedRun) -> None:
        self._runs = a, b

    def without(self, text: str) -> str:
        if text in self._own_ids:
            return PLACEHOLDER
        return _ID.sub(lambda found: found[0] if found[0] in self._data else PLACEHOLDER, text)

    @cached_property
    def _own_ids(self) -> set[str]:
        """The ids of the runs and their tool calls, whatever they look like."""
        ids = set()
        for run in self._runs:
            nodes = run.tree.flat.flow_nodes
            asked = (part for node in nodes if node.type == "llm" for part in tool_calls(node))
            ids |= {run.run.run_id, *(text_at(part, "id") for part in asked)}
        # A short one, such as "1", may as well be a value.
        return {id_ for id_ in ids if len(id_) >= 8}

    @cached_property
    def _data(self) -> set[str]:
        a, b = (set(_ID.findall(_all_text(run.tree.flat))) for run in self._runs)
        asked = "".join(_question_text(run.exchange.question) for run in self._runs)
        return (a & b) | set(_ID.findall(asked))


def _all_text(flat: FlatRun) -> str:
    return json.dumps(
        [
            [(row.slots, row.output) for row in flat.instances],
            [(row.input, row.output) for row in flat.flow_nodes],
            [row.payload for row in flat.payloads],
        ]
    )


def _question_text(question: Side | None) -> str:
    return json.dumps([part.text or part.value for part in question.parts] if question else [])
