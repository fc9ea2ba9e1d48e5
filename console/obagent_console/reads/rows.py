"""Rows of the SQL views as objects. A field has its column's name, and JSON columns are parsed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cache
from typing import Annotated, Any, TypeVar

from obagent_semconv import attributes as oa
from obagent_semconv import json_text

Row = TypeVar("Row")
# The type of a field whose column holds JSON text, or `''` for None.
Json = Annotated[Any, "json"]


@cache
def _fields(row_type: Any) -> dict[str, bool]:
    return {column.name: column.type is Json for column in fields(row_type)}


def columns(row_type: type) -> str:
    """The select list for a row type."""
    return ", ".join(_fields(row_type))


def as_rows(row_type: type[Row], found: Iterable[Mapping[str, Any]]) -> list[Row]:
    layout = _fields(row_type).items()  # type: ignore[arg-type]
    return [
        row_type(**{name: parsed(row[name]) if is_json else row[name] for name, is_json in layout})
        for row in found
    ]


def parsed(text: str) -> Any:
    """The value of a JSON column. What cannot be read, such as a cut value, stays text."""
    try:
        return json_text.loads(text) if text else None
    except ValueError:
        return text


@dataclass(slots=True, kw_only=True)
class Run:
    """`unpriced_calls` and `uncounted_calls` are the calls that the cost and the tokens lack."""

    run_id: str
    trace_id: str
    root_inst_id: str
    project: str
    agent: str
    objective: str
    session_id: str
    user_id: str
    environment: str
    release: str
    trial_id: str
    parent_run_id: str
    parent_inst_id: str
    status: str
    ok: bool | None
    error: str
    round_anchor: str
    started_at: datetime
    ended_at: datetime | None
    duration_ms: float | None
    # Before `started_at` if the run is dated in the future.
    listed_at: datetime
    input_tokens: int | None
    output_tokens: int | None
    cached_input_tokens: int | None
    cost_usd: float | None
    llm_calls: int
    uncounted_calls: int
    unpriced_calls: int
    tool_calls: int
    instances: int
    failures: int
    alerts: int
    metadata: dict[str, str] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    # With no objective: how the last user message to its first model call began.
    question: str = ""

    @property
    def title(self) -> str:
        return self.objective or self.question.strip() or self.agent or self.run_id[:8]

    @property
    def tokens(self) -> int | None:
        return total_tokens(self.input_tokens, self.output_tokens)

    @property
    def is_dated_ahead(self) -> bool:
        return self.listed_at < self.started_at

    def local_name(self, module_key: str) -> str:
        """The key without this run's project and agent."""
        return module_key.removeprefix(f"{self.project}.{self.agent}.")


def total_tokens(input_tokens: int | None, output_tokens: int | None) -> int | None:
    if input_tokens is None and output_tokens is None:
        return None
    return (input_tokens or 0) + (output_tokens or 0)


@dataclass(slots=True, kw_only=True)
class Definition:
    module_key: str
    fingerprint: str
    kind: str
    title: str
    structure: Json = None
    display: Json = None


@dataclass(slots=True, kw_only=True)
class Work:
    """What every span that takes time has. `problems` are its attributes that were left out."""

    status: str
    ok: bool | None = None
    task_id: str = ""
    error_type: str = ""
    error: str = ""
    traceback: str = ""
    started_at: datetime
    ended_at: datetime | None = None
    duration_ms: float | None = None
    problems: list[str] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Content(Work):
    """A span with content. `cut` and `masked` name the attributes that are not as they were."""

    branch_key: str = ""
    payload_scope: str = ""
    cut: list[str] = field(default_factory=list)
    masked: list[str] = field(default_factory=list)
    withheld: bool = False


@dataclass(slots=True, kw_only=True)
class Instance(Content):
    inst_id: str
    module_key: str = ""
    fingerprint: str = ""
    variant: str = ""
    kind: str = "workflow"
    title: str = ""
    summary: str = ""
    declared: bool = False
    graph_node: str = ""
    slots: Json = None
    output: Json = None
    images: Json = None
    view: Json = None

    @property
    def has_whole_input(self) -> bool:
        """Whether it recorded slots, and they are neither masked nor cut."""
        is_altered = oa.SLOTS in (*self.masked, *self.cut)
        return isinstance(self.slots, list) and bool(self.slots) and not is_altered


@dataclass(slots=True, kw_only=True)
class FlowNode(Content):
    """A model call's context is `input_ranges` of the payloads in its `payload_scope`."""

    inst_id: str
    node_id: str
    seq: int
    type: str
    fanout_group: str = ""
    name: str = ""
    callee_inst_id: str = ""
    input: Json = None
    output: Json = None
    tool_call_id: str = ""
    provider: str = ""
    model: str = ""
    request_model: str = ""
    parameters: Json = None
    input_ranges: str = ""
    tools_number: int | None = None
    finish_reason: str = ""
    first_chunk_ms: float | None = None
    cached: bool = False
    is_embedding: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    # Of a half-read span: what it lacks, the settings that send more, and what it has.
    missing: list[str] = field(default_factory=list)
    advice: str = ""
    attributes: Json = None


@dataclass(slots=True, kw_only=True)
class ContextSpan(Work):
    """A plain span, such as an HTTP request or a query, inside a module."""

    inst_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    kind: str = ""
    details: Json = None
    missing: list[str] = field(default_factory=list)
    advice: str = ""
    attributes: Json = None


@dataclass(slots=True, kw_only=True)
class Alert:
    """`seq` is -1 where the producer gave the alert no place in the flow."""

    inst_id: str
    alert_id: str
    seq: int = -1
    source: str = ""
    severity: str
    message: str = ""
    data: Json = None
    halt: bool = False
    created_at: datetime
    problems: list[str] = field(default_factory=list)
    cut: list[str] = field(default_factory=list)
    masked: list[str] = field(default_factory=list)
    withheld: bool = False


@dataclass(slots=True, kw_only=True)
class Payload:
    """A message, or a list of tool definitions, under the number by which spans refer to it."""

    payload_scope: str
    number: int
    payload: Json = None
    cut: bool = False
    masked: bool = False


@dataclass(slots=True, kw_only=True)
class Annotation:
    """`span_id` is what it is on. Its instance, node and module are filled in by settling."""

    annotation_id: str
    run_id: str
    span_id: str
    inst_id: str
    node_id: str
    module_key: str
    fingerprint: str
    name: str
    score: float | None
    text: str
    source: str
    author: str
    created_at: datetime


@dataclass(slots=True, kw_only=True)
class FlatRun:
    """Everything in one run. Each message is there once, so its size is linear in the run's."""

    run: Run
    definitions: list[Definition]
    instances: list[Instance]
    flow_nodes: list[FlowNode]
    alerts: list[Alert]
    context_spans: list[ContextSpan]
    payloads: list[Payload]
    # The runs that this one started, within its own trace.
    nested_runs: list[Run] = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)
    # The parent of each span whose parent is not its caller, as when a tool starts an agent.
    parents: dict[str, str] = field(default_factory=dict)
    # The latest time that any of its spans or markers tells of.
    heard_at: datetime | None = None
