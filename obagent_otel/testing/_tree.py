"""Reads spans back as modules in four sections, with messages in place of their numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.trace import StatusCode

from obagent_otel._spans import SpanData
from obagent_semconv import attributes as oa
from obagent_semconv import json_text, otel, read_attributes
from obagent_semconv.payloads import MESSAGES_KEY, parse_ranges

_NODE_TYPES = {"execute_tool": "tool", "retrieval": "tool"}


@dataclass
class Node:
    """One step of a flow. `type` is `llm`, `tool`, `note` or `call`, and a call has a `callee`.

    A model call's `input` and `output` are lists of messages in the GenAI conventions' shape.
    """

    type: str
    name: str
    seq: int | None
    fanout_group: str
    branch_key: str
    status: str
    ok: bool | None
    span: SpanData = field(repr=False)
    input: Any = None
    output: Any = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)
    input_tokens: int | None = None
    output_tokens: int | None = None
    callee: "Module | None" = None


@dataclass
class Alert:
    """An observer's alert. It comes before the step that has its `seq`."""

    source: str
    severity: str
    message: str
    data: dict[str, Any]
    halt: bool
    seq: int | None
    span: SpanData = field(repr=False)


@dataclass
class Module:
    """One instance. `key` is the local part of `module_key`, and "" for a run's root."""

    key: str
    module_key: str
    kind: str
    title: str
    declared: bool
    status: str
    ok: bool | None
    fingerprint: str
    branch_key: str
    run_id: str
    slots: dict[str, Any]
    structure: dict[str, Any] | None
    output: Any
    span: SpanData = field(repr=False)
    flow: list[Node] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)

    def walk(self) -> Iterator["Module"]:
        """This module and all beneath it, in the order of the flows."""
        yield self
        for node in self.flow:
            if node.callee is not None:
                yield from node.callee.walk()

    def modules(self, key: str) -> list["Module"]:
        return [module for module in self.walk() if module.key == key]

    def module(self, key: str) -> "Module":
        """The only instance with this local key."""
        found = self.modules(key)
        if len(found) != 1:
            raise LookupError(f"{len(found)} modules have the key {key!r} in:\n{self.outline()}")
        return found[0]

    def nodes(self, type: str) -> list[Node]:
        """Every flow node of this type, here and beneath."""
        found = []
        for node in self.flow:
            found += [node] * (node.type == type) + (node.callee.nodes(type) if node.callee else [])
        return found

    def all_alerts(self) -> list[Alert]:
        """Those of this module and all beneath it, in the order of being raised."""
        found = [alert for module in self.walk() for alert in module.alerts]
        return sorted(found, key=lambda alert: alert.span.start_ns)

    def outline(self) -> str:
        """One line for each step. `|` marks the branches of a fan-out, and `!` an alert."""
        return "\n".join([_line(self.key or self.title, self.status), *self._flow_lines("  ")])

    def _flow_lines(self, indent: str) -> Iterator[str]:
        steps: list[Alert | Node] = [*self.alerts, *self.flow]
        for node in sorted(steps, key=lambda step: (step.seq is None, step.seq or 0)):
            if isinstance(node, Alert):
                yield f"{indent}! {node.severity} from {node.source}: {node.message}"
                continue
            name = node.name if node.callee else f"{node.type} {node.name}".rstrip()
            yield indent + "| " * bool(node.fanout_group) + _line(name, node.status)
            if node.callee is not None:
                yield from node.callee._flow_lines(indent + "  ")


def _line(name: str, status: str) -> str:
    return name if status == "success" else f"{name} ({status})"


def assemble(spans: list[SpanData]) -> list[Module]:
    spans = sorted(spans, key=lambda span: span.start_ns)
    read = [(span, read_attributes(span.attributes)[0]) for span in spans]
    reader = _Reader(read)
    modules = {
        span.span_id: reader.module(span, values)
        for span, values in read
        if oa.MODULE_KEY in values
    }
    for span, values in read:
        if (caller := modules.get(values.get(oa.CALLER, ""))) is None:
            continue
        if oa.ALERT_SEVERITY in values:
            caller.alerts.append(_alert(span, values))
        else:
            caller.flow.append(reader.node(span, values, modules.get(span.span_id)))
    for module in modules.values():
        module.flow.sort(key=lambda node: (node.seq is None, node.seq or 0))
    return [module for module in modules.values() if module.span.attributes.get(oa.RUN_ROOT)]


class _Reader:
    def __init__(self, read: list[tuple[SpanData, dict[str, Any]]]) -> None:
        self._payloads: dict[tuple[str, int], Any] = {}
        self._structures: dict[str, Any] = {}
        for span, values in read:
            scope = values.get(oa.PAYLOAD_SCOPE, "")
            for number, payload in values.get(oa.PAYLOAD_ITEMS, {}).items():
                self._payloads[scope, int(number)] = payload
            numbers = [n for part in values.get(oa.PAYLOAD_REPLY, ()) for n in part]
            for n, message in zip(numbers, _json(span, otel.OUTPUT_MESSAGES) or (), strict=False):
                message.pop("finish_reason", None)
                self._payloads[scope, n] = message
            if oa.STRUCTURE in values:
                self._structures[values[oa.FINGERPRINT]] = values[oa.STRUCTURE]

    def module(self, span: SpanData, values: dict[str, Any]) -> Module:
        scope = values.get(oa.PAYLOAD_SCOPE, "")
        prefix = f"{values[oa.PROJECT]}.{values[oa.AGENT]}"
        return Module(
            key=values[oa.MODULE_KEY].removeprefix(prefix).removeprefix("."),
            module_key=values[oa.MODULE_KEY],
            kind=values[oa.KIND],
            title=values[oa.TITLE],
            declared=values[oa.DECLARED],
            status=_status(span),
            ok=values.get(oa.OK),
            fingerprint=values.get(oa.FINGERPRINT, ""),
            branch_key=values.get(oa.BRANCH_KEY, ""),
            run_id=values[oa.RUN_ID],
            slots={
                slot["key"]: self._resolved(scope, slot.get("value"))
                for slot in values.get(oa.SLOTS, ())
            },
            structure=self._structures.get(values.get(oa.FINGERPRINT, "")),
            output=self._resolved(scope, values.get(oa.OUTPUT)),
            span=span,
        )

    def node(self, span: SpanData, values: dict[str, Any], callee: Module | None) -> Node:
        attributes = span.attributes
        node = Node(
            type=_NODE_TYPES.get(attributes.get(otel.OPERATION, ""), "llm"),
            name=attributes.get(otel.TOOL_NAME) or attributes.get(otel.DATA_SOURCE_ID, ""),
            seq=values.get(oa.SEQ),
            fanout_group=values.get(oa.FANOUT_GROUP, ""),
            branch_key=values.get(oa.BRANCH_KEY, ""),
            status=_status(span),
            ok=values.get(oa.OK),
            span=span,
            callee=callee,
        )
        if callee is not None:
            node.type, node.name = "call", callee.key
        elif oa.NOTE in values:
            node.type, node.name, node.output = "note", values.get(oa.TITLE, ""), values[oa.NOTE]
        elif node.type == "tool":
            query = attributes.get(otel.RETRIEVAL_QUERY)
            node.input = _json(span, otel.TOOL_CALL_ARGUMENTS, query)
            node.output = _json(span, otel.TOOL_CALL_RESULT, _json(span, otel.RETRIEVAL_DOCUMENTS))
        else:
            scope = values.get(oa.PAYLOAD_SCOPE, "")
            context = self._messages(scope, values.get(oa.PAYLOAD_INPUT, []))
            tools = self._payloads.get((scope, values.get(oa.PAYLOAD_TOOLS, -1)), [])
            node.name = attributes.get(otel.REQUEST_MODEL, "")
            node.input = _json(span, otel.INPUT_MESSAGES, context)
            node.output = _json(span, otel.OUTPUT_MESSAGES)
            node.tools = _json(span, otel.TOOL_DEFINITIONS, tools)
            node.parameters = values.get(oa.REQUEST_PARAMETERS, {})
            node.input_tokens = attributes.get(otel.INPUT_TOKENS)
            node.output_tokens = attributes.get(otel.OUTPUT_TOKENS)
        return node

    def _messages(self, scope: str, ranges: list[range]) -> list[Any]:
        return [self._payloads.get((scope, number)) for part in ranges for number in part]

    def _resolved(self, scope: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._resolved(scope, item) for item in value]
        if not isinstance(value, dict):
            return value
        if MESSAGES_KEY in value:
            return self._messages(scope, parse_ranges(value[MESSAGES_KEY]))
        return {key: self._resolved(scope, item) for key, item in value.items()}


def _alert(span: SpanData, values: dict[str, Any]) -> Alert:
    return Alert(
        values.get(oa.ALERT_SOURCE, ""),
        values[oa.ALERT_SEVERITY],
        values.get(oa.ALERT_MESSAGE, ""),
        values.get(oa.ALERT_DATA, {}),
        values.get(oa.ALERT_HALT, False),
        values.get(oa.SEQ),
        span,
    )


def _json(span: SpanData, name: str, default: Any = None) -> Any:
    return json_text.loads(span.attributes[name]) if name in span.attributes else default


def _status(span: SpanData) -> str:
    failed = span.status is StatusCode.ERROR
    return str(span.attributes.get(oa.STATUS, "failed" if failed else "success"))
