"""Which recorded instances a trial or a dataset takes."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import unquote

from urllib3 import BaseHTTPResponse

from obagent_evals.client import ConsoleClient
from obagent_evals.datasets.examples import Example
from obagent_evals.trials.public import Function


class Selection(NamedTuple):
    key: str
    last: int | None = None
    failures: bool = False
    score_below: tuple[str, float] | None = None
    version: str = "newest"
    since: datetime | str | None = None
    until: datetime | str | None = None
    environment: str = ""
    contains: str = ""
    where: Function | None = None

    def query(self) -> dict[str, Any]:
        """For `/api/dataset`. With `where`, only the reader knows when it has enough."""
        score, below = self.score_below or (None, None)
        since, until = (
            at.astimezone().isoformat() if isinstance(at, datetime) else at
            for at in (self.since, self.until)
        )
        return {
            "key": self.key,
            "last": None if self.where else self.last,
            "failures": self.failures,
            "score": score,
            "below": below,
            "version": self.version,
            "since": since,
            "until": until,
            "environment": self.environment,
            "contains": self.contains,
            # A score that was just sent joins its instance a moment later.
            "wait": True,
        }

    def instance_filters(self) -> list[str]:
        """The options that were given, of those that mean nothing for a dataset."""
        names = ("failures", "score_below", "since", "until", "environment", "contains")
        given = [name for name in names if getattr(self, name)]
        return given if self.version == "newest" else [*given, "version"]


def server_notes(response: BaseHTTPResponse) -> list[str]:
    """What `/api/dataset` says that it left out."""
    note = response.headers.get("Obagent-Note")
    return [unquote(note)] if note else []


def read_examples(
    client: ConsoleClient, selection: Selection, notes: list[str], **parts: bool
) -> Iterator[Example]:
    """The server's notes are added to `notes`."""
    with client.request("GET", "/api/dataset", selection.query() | parts) as response:
        notes += server_notes(response)
        yield from ({"id": one["inst_id"]} | one for one in map(json.loads, response))
