"""Which recorded instances a trial is made on, and their values as Python objects again."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from obagent_evals.client import ConsoleClient
from obagent_evals.trials.public import Function
from obagent_otel.integrations.langchain import rebuild_messages
from obagent_semconv.messages import is_exact_message

# A line of the dataset.
Example = dict[str, Any]


class Choice(NamedTuple):
    key: str
    last: int | None
    failures: bool
    score_below: tuple[str, float] | None
    version: str
    since: datetime | str | None
    until: datetime | str | None
    environment: str
    contains: str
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


def read_examples(client: ConsoleClient, choice: Choice, *, calls: bool) -> Iterator[Example]:
    with client.request("GET", "/api/dataset", choice.query() | {"calls": calls}) as response:
        yield from map(json.loads, response)


def revived(value: Any) -> Any:
    """A fresh copy, in which recorded messages are LangChain's again."""
    if isinstance(value, dict):
        return {key: revived(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if value and all(map(is_exact_message, value)):
        return rebuild_messages(value)
    return [revived(item) for item in value]
