"""Records an alert as a span."""

from typing import Any

from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame
from obagent_otel._core.runtime import runtime
from obagent_otel._core.values import fields_of, text_of
from obagent_otel._guard import guard
from obagent_semconv import attributes as oa


def record_alert(inside: Frame, alert: Any, *, halt: bool = False) -> None:
    end_alert(begin_alert(inside, alert), halt=halt)


def end_alert(frame: Frame | None, *, halt: bool) -> None:
    if frame is not None:
        if halt:
            frame.attrs.values[oa.ALERT_HALT] = True
        frame.end()


def begin_alert(inside: Frame, alert: Any) -> Frame | None:
    """Takes our alert or AG2's. It gets the `seq` of the next step.

    It does not use up that number, so the flow is numbered the same with or without observers.
    """
    if not inside.run.recording:
        return None
    with guard:
        source, message, data = alert.source, alert.message, alert.data
        module = inside.module.body or inside.module
        frame = Frame(module.run, module, f"alert {text_of(source)}")
        frame.ok_on_success = False
        attrs = frame.attrs
        attrs.values[oa.ALERT_SEVERITY] = _severity(alert.severity)
        attrs.values[oa.ALERT_SOURCE] = text_of(source)
        attrs.put_text(oa.ALERT_MESSAGE, text_of(message))
        if data:
            fields = data if isinstance(data, dict) else fields_of(data) or {"value": data}
            attrs.put(oa.ALERT_DATA, fields)
        if module.generation == runtime.generation:
            frame.fanout = FanoutGroup()
            frame.fanout.seq = module.next_seq
        frame.open_span()
        return frame
    return None


def _severity(given: Any) -> str:
    """AG2 takes any text for one."""
    name = text_of(getattr(given, "value", given)).lower()
    return name if name in oa.MEMBERS[oa.ALERT_SEVERITY] else "warning"
