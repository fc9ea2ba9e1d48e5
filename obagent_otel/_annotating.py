"""`annotate`: a handle's annotation is exported as a span, and an id's is posted to the console."""

import time
from typing import Any, Literal

from obagent_otel._core.frames import Frame, ModuleFrame
from obagent_otel._core.redaction import redact
from obagent_otel._core.runtime import flush, runtime
from obagent_otel._core.values import cut_label, text_of
from obagent_otel._export.counters import counters
from obagent_otel._guard import guard, warn_once
from obagent_otel._settings.table import SdkConfig
from obagent_otel.observe._handles import ModuleHandle
from obagent_otel.observe._runs import RunHandle
from obagent_semconv import attributes as oa
from obagent_semconv.annotating import MAX_TEXT_CHARS, SPAN_NAME, Statement
from obagent_semconv.text import storable

_FLUSH_S = 10
_last_revision = 0


class AnnotationError(Exception):
    """An annotation that was given by ids is not stored. The message says why."""


def annotate(
    target: RunHandle | ModuleHandle | str | None,
    name: str = "",
    score: float | None = None,
    text: str = "",
    *,
    inst_id: str = "",
    node_id: str = "",
    source: Literal["person", "code", "model"] = "code",
    author: str = "",
) -> str:
    """Puts a score, a label or a comment on a run, an instance or a flow node; returns its id.

    With a handle, open or ended, it is exported with the spans. It never waits or raises, and
    returns "" if nothing was recorded. With a run id it calls the console with the console key,
    returns once the annotation is stored, and otherwise raises `AnnotationError`.

    The same name, source and author on the same target replace the earlier annotation.
    """
    if not isinstance(target, str | RunHandle | ModuleHandle):
        _warn(f"its target is {type(target).__name__}. Pass a run's or a module's handle")
        return ""
    config = runtime.config
    try:
        statement = _statement(config, name, score, text, source, author)
        if not isinstance(target, str) and (inst_id or node_id):
            raise ValueError("inst_id and node_id go with a run id, and a handle is its own target")
    except ValueError as fault:
        if isinstance(target, str):
            raise AnnotationError(f"The annotation was not stored: {fault}.") from None
        _warn(str(fault))
        return ""
    if isinstance(target, str):
        ids = {"run_id": target, "inst_id": inst_id, "node_id": node_id}
        return _post(ids | statement._asdict(), config) if config.enabled else ""
    with guard:
        return _record(target._observed, statement)
    return ""


def _statement(
    config: SdkConfig, name: object, score: Any, text: object, source: object, author: object
) -> Statement:
    """Raises ValueError. The text is content, so `capture_content` and the mask apply."""
    try:
        number = None if score is None else float(score)
    except Exception:
        raise ValueError(
            f"the score is a {type(score).__name__}, not a number. A label goes in text="
        ) from None
    comment = _tidy(text)
    if comment:
        comment = _tidy(redact(config, oa.ANNOTATION_TEXT, comment).value)
        if not comment and number is None:
            raise ValueError("it has only a text, which capture_content or the mask withholds")
    if len(comment) > MAX_TEXT_CHARS:
        kept = MAX_TEXT_CHARS - 100
        comment = comment[:kept] + cut_label(f"{len(comment) - kept:,} more characters")
    statement = Statement(_tidy(name), number, comment, _tidy(source), _tidy(author))
    if fault := statement.fault():
        raise ValueError(fault)
    return statement


def _tidy(value: object) -> str:
    return "" if value is None else storable(text_of(value)).strip()


def _warn(fault: str) -> None:
    warn_once(f"obagent: an annotation was not recorded: {fault}.")


def _record(target: ModuleFrame, statement: Statement) -> str:
    run = target.run
    if not run.is_real:
        _warn(f"the module {target.module_key} is outside any run")
    if run.writer is None:
        return ""
    annotation_id = statement.id_on(
        run.run_id, "" if oa.RUN_ROOT in target.attrs.values else target.span_id
    )
    # The frame is never started, so it is not in the flow and observers get no event for it.
    frame = Frame(run, target, SPAN_NAME)
    frame.caller = None
    frame.end_ns = frame.start_ns
    frame.attrs.values |= statement.attributes()
    frame.attrs.values[oa.ANNOTATION_ID] = annotation_id
    frame.attrs.values[oa.ANNOTATION_REVISION] = _next_revision()
    frame.assign_span()
    frame.dispatch()
    return annotation_id


def _next_revision() -> int:
    """Microseconds, as the console counts them, so that the later of two writers wins."""
    global _last_revision
    with runtime.lock:
        _last_revision = max(_last_revision + 1, time.time_ns() // 1000)
        return _last_revision


def _post(annotation: dict[str, Any], config: SdkConfig) -> str:
    # Imported late: it brings in click and urllib3.
    from obagent_evals.client import ConsoleClient, ConsoleError

    client, body = ConsoleClient(), {"annotations": [annotation]}
    try:
        try:
            answer = client.post_json("/api/annotations", body)
        except ConsoleError as error:
            if error.status != 404 or not (config.endpoint or config.tracer_provider):
                raise
            _send_own_spans()
            answer = client.post_json("/api/annotations", body)
    except ConsoleError as error:
        raise AnnotationError(error.message) from None
    return str(answer["annotations"][0]["annotation_id"])


def _send_own_spans() -> None:
    """Flushes, since the target may still be queued here.

    The program's next flush still reports any loss.
    """
    reported = counters.losses_at_last_flush
    flush(_FLUSH_S)
    counters.losses_at_last_flush = reported
