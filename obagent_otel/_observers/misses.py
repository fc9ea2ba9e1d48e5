"""Warns, in the log and on the run, when an observer could not see a call before it ran."""

from contextlib import suppress

from obagent_otel._core.hubs import blind_spots
from obagent_otel._guard import warn_once
from obagent_otel._observers.alert_spans import record_alert
from obagent_otel._observers.events import (
    BaseEvent,
    ModelRequest,
    ModelResponse,
    ObserverAlert,
    Severity,
    ToolCallEvent,
)
from obagent_otel._observers.scopes import ObserverScope
from obagent_otel._observers.streams import Listener


def report_late(
    scope: ObserverScope, event: ModelRequest | ToolCallEvent, start_ns: int = 0
) -> None:
    _report_to_guards(scope, event, "see")
    halted = scope.run.halting()
    if halted and halted.halted_ns < start_ns:
        call, fix = _named(event)
        _warn(scope, f"The run was halted, and {call} could not be stopped. {fix}")


def _named(event: ModelRequest | ToolCallEvent) -> tuple[str, str]:
    """A description of the call, and the advice for such a call."""
    if isinstance(event, ToolCallEvent):
        return f"the call of {event.name}", "Put @observe.tool on the function."
    return (
        "a model call",
        "Install OpenInference's instrumentor for its client, and call instrument().",
    )


def report_unseen(scope: ObserverScope, event: ModelRequest | ToolCallEvent) -> None:
    """`event` is the whole of a call that was announced without its arguments or messages."""
    what = "arguments" if isinstance(event, ToolCallEvent) else "messages"
    _report_to_guards(scope, event, f"see the {what} of")


def _report_to_guards(scope: ObserverScope, event: ModelRequest | ToolCallEvent, verb: str) -> None:
    call, fix = _named(event)
    for listener in scope.listeners():
        if _is_guard(listener) and _takes(listener, event):
            _warn(
                scope, f"The observer {listener.name} could not {verb} {call} before it ran. {fix}"
            )


def report_never_seen(scope: ObserverScope, event: ToolCallEvent) -> None:
    """For a requested call that nothing reported. The program may simply not have made it."""
    for listener in scope.listeners():
        if _is_guard(listener) and _takes(listener, event):
            _warn(
                scope,
                f"A model asked for {event.name}. If it ran, the observer {listener.name} could "
                f"not see it. {_named(event)[1]}",
            )


def report_blind_spots(scope: ObserverScope, *, saw_model_call: bool, saw_tool_call: bool) -> None:
    """At the end of an observed module, warns of calls that may have gone unseen."""
    listeners = scope.listeners()
    if saw_tool_call:
        listeners = [each for each in listeners if _may_take_model_calls(each)]
    for find in blind_spots if listeners else ():
        if problem := find(scope.frame, saw_model_call):
            _warn(scope, f"Observers may have missed calls. {problem}")


def _is_guard(listener: Listener) -> bool:
    """A watch, or a function that takes every event, is assumed to be only monitoring."""
    is_selective = listener.feed is None and not _takes(listener, BaseEvent())
    return listener.fail_closed or listener.interrupt or is_selective


def _may_take_model_calls(listener: Listener) -> bool:
    return _takes(listener, ModelRequest()) or _takes(listener, ModelResponse())


def _takes(listener: Listener, event: BaseEvent) -> bool:
    with suppress(Exception):
        return listener.condition(event)
    return False


def _warn(scope: ObserverScope, message: str) -> None:
    """Once in a run. The alert is recorded, and is not shown to the model."""
    if message not in scope.run.misses:
        scope.run.misses.add(message)
        warn_once(f"obagent: {message}")
        record_alert(scope.frame, ObserverAlert("obagent", Severity.WARNING, message))
