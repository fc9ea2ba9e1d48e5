"""Reads one span by itself into its step, or into an annotation."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

from obagent_collector.log import logger
from obagent_collector.prices import Prices
from obagent_collector.projection import calls, context, gaps, modules, run_labels
from obagent_collector.projection.rows import MAX_TIME_NS, Row, Step, hash_of, json_of
from obagent_collector.spans import Span
from obagent_semconv import Problem, dialects, log_records, otel, read_attributes
from obagent_semconv import attributes as oa
from obagent_semconv.dialects.endings import raised
from obagent_semconv.dialects.readings import ModelCall, Module, Plumbing, Reading, ToolCall
from obagent_semconv.dialects.values import text
from obagent_semconv.spans import SDK_SCOPE_PREFIX, STATUS_ERROR

_YEAR_2000_NS: Final = 946_684_800 * 10**9

_COLUMNS: Final = {
    oa.RUN_ID: "run_id",
    oa.CALLER: "caller",
    oa.SEQ: "seq",
    oa.FANOUT_GROUP: "fanout_group",
    oa.BRANCH_KEY: "branch_key",
    oa.TASK_ID: "task_id",
    oa.TRIAL_ID: "trial_id",
    oa.PROJECT: "project",
    oa.AGENT: "agent",
    oa.OK: "ok",
    oa.CUT: "cut",
    oa.MASKED: "masked",
    oa.WITHHELD: "withheld",
    oa.PAYLOAD_SCOPE: "payload_scope",
}
# On the span, or else on its resource.
_LABELS: Final = {
    "environment": (otel.ENVIRONMENT, "deployment.environment"),
    "release": (otel.SERVICE_VERSION,),
    "session_id": (otel.SESSION_ID,),
    "user_id": (otel.USER_ID, "enduser.id"),
}
_RESOURCE_LABELS: Final = _LABELS | {"project": (oa.PROJECT,), "agent": (oa.AGENT,)}
_STATED_CONTENT: Final = frozenset({oa.PAYLOAD_INPUT, oa.PENDING, oa.NOTE, oa.ALERT_SEVERITY})
_LABEL_NAMES: Final = frozenset(name for names in _LABELS.values() for name in names)


@dataclass(slots=True)
class Projected:
    """A span's steps: one, two for a module that is also a call, or none for an annotation
    or a log record.
    """

    steps: list[Step]
    annotation: Row | None = None
    is_marker: bool = False
    # For a log record, the id of the span that it belongs to.
    part_of: str = ""

    @property
    def is_plain(self) -> bool:
        return bool(self.steps) and self.steps[0].type == "context"

    @property
    def needs_settling(self) -> bool:
        if not self.steps or not self.steps[0].is_placed:
            return True
        # Our SDK states a variant and hands task ids down. Other producers may leave that to us.
        step = self.steps[0]
        has_more = step.type == "llm" or "task_id" in step.row
        return has_more and not step.scope_name.startswith(SDK_SCOPE_PREFIX)


def digest_of(span: Span) -> int:
    """Tells apart two different spans that claim the same ids."""
    return zlib.crc32(span.attributes_json, (span.end_ns ^ span.status_code) & 0xFFFFFFFF) & 0xFFFF


def project_of(span: Span) -> str:
    stated = text(span.attributes, oa.PROJECT) or text(span.origin.resource, oa.PROJECT)
    return stated or "default"


class Projector:
    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        # Spans come in runs that share a resource, so its labels are read once for them all.
        self._origin, self._labels = "", dict[str, str]()

    def project(self, span: Span) -> Projected:
        """Never raises: a span that cannot be read stays visible as context, and says so."""
        try:
            return self._project(span)
        except Exception:
            logger.exception("Could not read span %s of trace %s", span.span_id, span.trace_id)
            row = self._row(span, {}, Reading())
            row.update(type="context", problems=["the span could not be read; see the server log"])
            return Projected([Step(row, Reading())])

    def project_together(self, spans: Sequence[Span]) -> list[Projected]:
        """One result for each span, in order. Pass a span together with its log records."""
        return [self.project(span) for span in log_records.joined(spans)]

    def _project(self, span: Span) -> Projected:
        values, problems = read_attributes(span.attributes)
        if oa.ANNOTATION_ID in values:
            return Projected([], annotation=_annotation(span, values))
        if oa.LOG_POSITION in values and span.parent_id:
            return Projected([], part_of=span.parent_id)
        if values.get(oa.PENDING) and not span.parent_id:
            # A marker with no parent must not be taken for the span that it describes.
            values = {}
            reading = Reading()
            problems.append(Problem(oa.PENDING, "needs the open span as this span's parent"))
        elif values.get(oa.ADOPTED):
            values, reading = {}, Plumbing()
        else:
            reading = dialects.read(span)
        row = self._row(span, values, reading)
        if problems or reading.problems:
            row["problems"] = [*map(str, problems), *reading.problems]
        if _has_no_start(span):
            row["problems"] = [*row.get("problems", ()), "the span has no start, and so no length"]
        if oa.METADATA in values or oa.TAGS in values:
            run_labels.fill(row, values.get(oa.METADATA, {}), values.get(oa.TAGS, ()))
        if reading.metadata or reading.tags:
            run_labels.fill(row, reading.metadata, reading.tags)
        service = text(span.origin.resource, otel.SERVICE_NAME)
        step = Step(row, reading, span.origin.scope_name, service)
        steps = [step]
        if oa.MODULE_KEY in values and isinstance(reading, ModelCall | ToolCall):
            steps.append(self._call_within(step, values))
        if oa.MODULE_KEY in values or isinstance(reading, Module):
            modules.fill(step, values)
        elif oa.ALERT_SEVERITY in values:
            _fill_alert(row, values)
        elif oa.NOTE in values:
            row.update(type="note", output=values[oa.NOTE], name=values.get(oa.TITLE, span.name))
        elif isinstance(reading, ModelCall | ToolCall):
            calls.fill(step, values, self._prices)
        else:
            context.fill(row, span)
            step.hidden = isinstance(reading, Plumbing)
        # Our own attributes can carry the content in the dialect's place.
        if reading.missing and _STATED_CONTENT.isdisjoint(values) and steps[-1].type != "module":
            gaps.fill(steps[-1].row, span, reading)
        calls.add_payloads(row, values)
        if len(steps) == 1 and _is_placed(row, values):
            row["is_placed"] = True
            row.setdefault("project", "default")
            row.setdefault("agent", service)
        return Projected(steps, is_marker=not row["finished"])

    def _row(self, span: Span, values: dict[str, Any], reading: Reading) -> Row:
        if span.origin.json is not self._origin:
            self._origin = span.origin.json
            self._labels = _labels(span.origin.resource, _RESOURCE_LABELS)
        start_ns = min(span.end_ns if _has_no_start(span) else span.start_ns, MAX_TIME_NS)
        row: Row = {
            "trace_id": span.trace_id,
            "span_id": span.span_id,
            "parent_id": span.parent_id,
            "name": span.name,
            "start_ns": start_ns,
            "end_ns": min(max(span.end_ns, start_ns), MAX_TIME_NS),
            "finished": True,
            "digest": digest_of(span),
            **self._labels,
        }
        for column in _LABELS:
            if label := getattr(reading, column):
                row[column] = label
        if not _LABEL_NAMES.isdisjoint(span.attributes):
            row |= _labels(span.attributes, _LABELS)
        for name, value in values.items():
            if name in _COLUMNS and value != "":
                row[_COLUMNS[name]] = value
        if values.get(oa.PENDING):
            row["span_id"], row["parent_id"] = span.parent_id, values.get(oa.PENDING_PARENT_ID, "")
            row["start_ns"] = min(values.get(oa.PENDING_START_NS, start_ns), MAX_TIME_NS)
            row.update(
                finished=False, status="running", revision=values.get(oa.PENDING_REVISION, 0)
            )
        else:
            _fill_outcome(row, span, values, reading)
        return row

    def _call_within(self, module: Step, values: dict[str, Any]) -> Step:
        """A key on a model or tool span makes a module around that call, which still counts."""
        placing = ("caller", "seq", "fanout_group", "branch_key", "problems")
        row = {column: value for column, value in module.row.items() if column not in placing}
        row.update(span_id=hash_of(f"call:{module.id}", 16), parent_id=module.id)
        step = Step(row, module.reading, module.scope_name, module.service)
        calls.fill(step, values, self._prices)
        return step


def _has_no_start(span: Span) -> bool:
    """Zero is how OTLP leaves a value out, unless the clock counts from zero, as in tests."""
    return not span.start_ns and span.end_ns > _YEAR_2000_NS


def _labels(attributes: dict[str, Any], names: dict[str, tuple[str, ...]]) -> dict[str, str]:
    return {column: found for column in names if (found := text(attributes, *names[column]))}


def _is_placed(row: Row, values: dict[str, Any]) -> bool:
    if "run_id" not in row or row["type"] == "context":
        return False
    if row["type"] == "module" and oa.MODULE_KEY not in values:
        return False
    if not row["finished"] and oa.PENDING_START_NS not in values:
        return False
    return "is_root" in row or ("caller" in row and "seq" in row)


def _fill_outcome(row: Row, span: Span, values: dict[str, Any], reading: Reading) -> None:
    failed = (span.status_code == STATUS_ERROR or reading.failed) and not reading.ending
    row["status"] = values.get(oa.STATUS) or reading.ending or ("failed" if failed else "success")
    if (is_stated := _is_ok_stated(span, values, failed)) is not None:
        row["ok_stated"] = is_stated
    if not failed:
        return
    row.setdefault("ok", False)
    exception = raised(span)
    stated_type = text(span.attributes, otel.ERROR_TYPE) or text(exception, otel.EXCEPTION_TYPE)
    row["error_type"] = reading.error_type or stated_type
    row["error"] = reading.error or text(exception, otel.EXCEPTION_MESSAGE) or span.status_message
    row["traceback"] = reading.traceback or text(exception, otel.EXCEPTION_STACKTRACE)


def _is_ok_stated(span: Span, values: dict[str, Any], failed: bool) -> bool | None:
    """Whether the author gave `ok`. SDK 0.1.0 wrote it for every module, so its true is unclear."""
    if oa.OK not in values:
        return False if failed else None
    if oa.OK_STATED in values:
        return bool(values[oa.OK_STATED])
    if not span.origin.scope_name.startswith(SDK_SCOPE_PREFIX):
        return True
    return None if values[oa.OK] else not failed


def _fill_alert(row: Row, values: dict[str, Any]) -> None:
    row.setdefault("seq", -1)
    row.update(
        type="alert",
        name=values.get(oa.ALERT_SOURCE, ""),
        severity=values[oa.ALERT_SEVERITY],
        output=values.get(oa.ALERT_MESSAGE, ""),
        input=json_of(values.get(oa.ALERT_DATA)),
        halt=values.get(oa.ALERT_HALT, False),
    )


def _annotation(span: Span, values: dict[str, Any]) -> Row:
    return {
        "trace_id": span.trace_id,
        "annotation_id": values[oa.ANNOTATION_ID],
        "span_id": span.parent_id,
        "run_id": values.get(oa.RUN_ID, span.trace_id),
        "project": project_of(span),
        "of_run": not span.parent_id,
        "name": values.get(oa.ANNOTATION_NAME, ""),
        "score": values.get(oa.ANNOTATION_SCORE),
        "text": values.get(oa.ANNOTATION_TEXT, ""),
        "source": values.get(oa.ANNOTATION_SOURCE, "code"),
        "author": values.get(oa.ANNOTATION_AUTHOR, ""),
        "created_ns": min(span.start_ns, MAX_TIME_NS),
        "deleted": values.get(oa.ANNOTATION_DELETED, False),
        "revision": values.get(oa.ANNOTATION_REVISION, 0),
        "digest": digest_of(span),
    }
