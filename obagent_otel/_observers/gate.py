"""Announces a call before it starts and its result after, and decides whether the run goes on."""

from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

from obagent_otel._core import context
from obagent_otel._core.frames import Frame
from obagent_otel._core.hubs import CallMode
from obagent_otel._guard import warn_once
from obagent_otel._observers.dispatch import in_callback
from obagent_otel._observers.events import (
    BaseEvent,
    ModelRequest,
    ModelResponse,
    ObserverAlert,
    Severity,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResultEvent,
)
from obagent_otel._observers.observed_run import observed_run_of
from obagent_otel._observers.scopes import ObserverScope

_ADVICE = (
    "Put ObserverMiddleware() from obagent_otel.observers last in create_agent's middleware, or "
    "make the call with observe.call or observe.react, inside a run. If you meant no change, "
    "return the event."
)


class Decision(NamedTuple):
    """`event` is None if it was suppressed. `sent` is what the observers sent in answer."""

    event: BaseEvent | None
    is_changed: bool
    sent: list[BaseEvent]


class InterceptedCall:
    """A call that our own wrapper has announced, and whose result it can therefore change."""

    def __init__(self, event: ModelRequest | ToolCallEvent) -> None:
        self.event = event
        self.decision: Decision | None = None
        # Whether the real call differed from this one, and so was announced again.
        self.was_superseded = False

    def covers(self, event: BaseEvent) -> bool:
        """Whether the event is for this call, and nothing has changed the call since."""
        mine = self.event
        if isinstance(mine, ModelRequest):
            return isinstance(event, ModelRequest) and _texts_of(mine) == _texts_of(event)
        if not isinstance(event, ToolCallEvent) or mine.id != event.id:
            return False
        if mine.name != event.name:
            self.was_superseded = True
            return False
        if mine.arguments == event.arguments:
            return True
        # LangChain leaves out the arguments that it injects itself.
        announced, real = mine.serialized_arguments, event.serialized_arguments
        self.was_superseded = not (isinstance(real, dict) and real.items() <= announced.items())
        return not self.was_superseded


intercepted: ContextVar[InterceptedCall | None] = ContextVar(
    "obagent_otel.intercepted", default=None
)


def scope_of(frame: Frame | None) -> ObserverScope | None:
    """None where nothing observes, which includes the inside of an observer's callback."""
    run = observed_run_of(frame)
    if frame is None or run is None or in_callback.get() is not None:
        return None
    return ObserverScope(run, frame)


def current_scope() -> ObserverScope | None:
    return scope_of(context.current_frame())


async def announce(scope: ObserverScope, event: BaseEvent, mode: CallMode) -> Decision:
    if mode is CallMode.AWAIT:
        await scope.run.wait_for_callbacks()
    scope.run.count(event)
    # An interrupter may change the event in place.
    before = _effect(event)
    after, sent = await scope.emit(event, mode)
    return Decision(after, _effect(after) != before, sent)


async def announce_call(scope: ObserverScope, event: BaseEvent, mode: CallMode) -> Decision:
    """Raises instead of returning if the call must not start."""
    await check(scope, mode)
    decision = await announce(scope, event, mode)
    await check(scope, mode)
    return decision


async def check(scope: ObserverScope, mode: CallMode) -> None:
    if mode is CallMode.AWAIT:
        await scope.run.wait_for_callbacks()
    scope.run.check(scope.frame)


async def require_unchanged(
    scope: ObserverScope, event: BaseEvent, decision: Decision, mode: CallMode
) -> None:
    """For a call that we cannot change. Letting it proceed would defeat the interrupter."""
    if not decision.is_changed:
        return
    if isinstance(event, ModelResponse):
        warn_once(
            "obagent: an interrupter changed or suppressed a ModelResponse. Other observers see "
            f"that, but the program still gets the model's own reply. {_ADVICE}"
        )
        return
    action = "suppressed" if decision.event is None else "changed"
    subject = "a model call"
    if isinstance(event, ToolCallEvent | ToolResultEvent):
        subject = f"the {'call' if isinstance(event, ToolCallEvent) else 'result'} of {event.name}"
    await refuse(scope, f"{action} {subject}, which cannot be done here. {_ADVICE}", mode)


async def refuse(scope: ObserverScope, what_it_did: str, mode: CallMode) -> NoReturn:
    alert = ObserverAlert("obagent", Severity.FATAL, f"An interrupter {what_it_did}")
    scope.stamp(alert)
    # Before the interrupters, since the one that drops every event would drop this too.
    scope.halt_run(alert)
    await scope.emit(alert, mode)
    scope.run.check(scope.frame)
    raise AssertionError("A halted run always raises.")


def _effect(event: BaseEvent | None) -> Any:
    """The parts of an event that would change the real call or result."""
    if isinstance(event, ModelRequest):
        return [getattr(part, "content", part) for part in event.parts], list(event.messages)
    if isinstance(event, ModelResponse):
        return event.content, [_effect(call) for call in event.tool_calls]
    if isinstance(event, ToolCallEvent):
        return event.name, event.arguments
    if isinstance(event, ToolResultEvent):
        return isinstance(event, ToolErrorEvent), event.content
    return None


def _texts_of(request: ModelRequest) -> list[tuple[str, str]]:
    """LangChain rewrites images and files for its callbacks, so only the text is compared."""
    return [(message.type, message.text) for message in request.messages]
