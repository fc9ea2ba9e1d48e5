"""What the projection makes, and the values that its rows hold."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

import orjson

from obagent_collector.prices import Prices
from obagent_semconv import json_text
from obagent_semconv.dialects.readings import Reading
from obagent_semconv.usage import Usage

# Column to value. A column that is left out takes its empty value.
Row = dict[str, Any]

DAY_NS: Final = 86_400 * 10**9
# The last second that every ClickHouse time type holds, in the year 2106.
MAX_TIME_NS: Final = (2**32 - 1) * 10**9

# Labels of a whole run: a root takes them from its steps, and the steps from their root.
RUN_LABELS: Final = ("session_id", "user_id", "environment", "release", "trial_id")
FLOW_TYPES: Final = frozenset({"module", "llm", "tool", "note"})


class PricingInput(NamedTuple):
    """All that a model call's cost follows from."""

    provider: str
    # One name of each for every report of the call.
    response_models: tuple[str, ...]
    request_models: tuple[str, ...]
    requested_tier: str | None
    usage: Usage
    prices: Prices

    @property
    def models(self) -> tuple[str, ...]:
        return self.response_models + self.request_models


@dataclass(frozen=True, slots=True, eq=False)
class Omitted:
    """A placeholder for a large value in a row. Move it as it is, and read it with `fetched`."""

    fetch: Callable[[], Any]
    chars: int
    label: str

    def __repr__(self) -> str:
        return self.label


def fetched(value: Any) -> Any:
    return value.fetch() if type(value) is Omitted else value


@dataclass(slots=True, eq=False)
class Step:
    """One span's row of `steps`, with what settling needs to know besides.

    `run_id`, `caller`, `seq`, `project` and `agent` are in the row only if the span stated them.
    """

    row: Row
    reading: Reading
    scope_name: str = ""
    service: str = ""
    structure: Row | None = None
    pricing: PricingInput | None = None
    # Makes no row: plumbing, a duplicate, or context outside any run.
    hidden: bool = False
    # See `flow.calls_asked_for`. It is worked out early if the replies are not kept.
    asked_for: list[str] | None = None
    # The inputs that its framework wrote into an agent's name and prompt.
    filled_with: dict[str, Any] | None = None

    @property
    def id(self) -> str:
        return self.row["span_id"]  # type: ignore[no-any-return]

    @property
    def type(self) -> str:
        return self.row["type"]  # type: ignore[no-any-return]

    @property
    def is_placed(self) -> bool:
        """Whether the span states its run, caller and `seq`, so its row needs no other span."""
        return "is_placed" in self.row

    @property
    def is_undeclared_module(self) -> bool:
        """A module that a dialect found, and that has no key yet and is no run's root."""
        row = self.row
        return row["type"] == "module" and "module_key" not in row and "is_root" not in row

    @property
    def order(self) -> tuple[int, str]:
        return self.row["start_ns"], self.row["span_id"]


@dataclass(slots=True)
class Rows:
    """Rows by the table that they go to."""

    steps: list[Row] = field(default_factory=list)
    annotations: list[Row] = field(default_factory=list)
    # By id and project.
    structures: dict[tuple[str, str], Row] = field(default_factory=dict)

    def add(self, step: Step) -> None:
        self.steps.append(step.row)
        if step.structure:
            self.structures[step.structure["structure_id"], step.row["project"]] = step.structure

    def extend(self, other: "Rows") -> None:
        self.steps += other.steps
        self.annotations += other.annotations
        self.structures |= other.structures


def json_of(value: Any) -> str:
    """Compact JSON with no `\\uXXXX` for what can be typed. Empty for `None`."""
    if value is None:
        return ""
    try:
        return orjson.dumps(value).decode()
    except TypeError:
        # An integer past 64 bits, or a lone surrogate.
        return json_text.dumps(value)


def hash_of(text: str | bytes, digits: int = 32) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:digits]
