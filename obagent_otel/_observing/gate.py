"""Announces a call before it starts and its result after, and decides whether the run goes on."""

from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

from obagent_otel._guard import warn_once
from obagent_otel._observing.dispatch import Pace, in_callback
from obagent_otel._observing.events import (
    BaseEvent,
    ModelRequest,
    ModelResponse,
    ObserverAlert,
    Severity,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResultEvent,
)
from obagent_otel._observing.sites import Site
from obagent_otel._recording import context
from obagent_otel._recording.frames import Frame

_THE_FIX = (
    "Put ObserverMiddleware() from obagent_otel.observers last in create_agent's middleware, or "
    "make the call with observe.call or observe.react, inside a run. If you meant no change, "
    "return the event."
)


class Verdict(NamedTuple):
    """`event` is None if it was suppressed. `sent` is what the observers sent in answer."""

    event: BaseEvent | None
    is_changed: bool
    sent: list[BaseEvent]


class Claim:
    """A call that code of ours has announced, and whose result it is able to change."""

    def __init__(self, event: ModelRequest | ToolCallEvent) -> None:
        self.event = event
        self.verdict: Verdict | None = None
        # Whether the call that was really made differed, and so was announced afresh.
        self.was_superseded = False

    def covers(self, event: BaseEvent) -> bool:
        """False for another call, and for this one if something has changed it on the way."""
        mine = self.event
        if isinstance(mine, ModelRequest):
            return isinstance(event, ModelRequest) and _gist(mine) == _gist(event)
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


claimed: ContextVar[Claim | None] = ContextVar("obagent_otel.claim", default=None)


def site_of(frame: Frame | None) -> Site | None:
    """None where nothing observes, which includes the inside of an observer's callback."""
    hub = frame.run.hub if frame is not None else None
    if frame is None or hub is None or in_callback.get() is not None:
        return None
    return Site(hub, frame)


def current_site() -> Site | None:
    return site_of(context.current_frame())


async def announce(site: Site, event: BaseEvent, pace: Pace) -> Verdict:
    if pace is Pace.AWAIT:
        await site.hub.settle()
    # An interrupter may change the event in place.
    before = _effect(event)
    after, sent = await site.emit(event, pace)
    return Verdict(after, _effect(after) != before, sent)


async def announce_call(site: Site, event: BaseEvent, pace: Pace) -> Verdict:
    """Raises instead of returning if the call must not start."""
    await check(site, pace)
    verdict = await announce(site, event, pace)
    await check(site, pace)
    return verdict


async def check(site: Site, pace: Pace) -> None:
    if pace is Pace.AWAIT:
        await site.hub.settle()
    site.hub.check(site.frame)


async def demand_unchanged(site: Site, event: BaseEvent, verdict: Verdict, pace: Pace) -> None:
    """For a call that we only hear of: passing it on unchanged would defeat the interrupter."""
    if not verdict.is_changed:
        return
    if isinstance(event, ModelResponse):
        warn_once(
            "obagent: an interrupter changed or suppressed a ModelResponse. Other observers see "
            f"that, but the program still gets the model's own reply. {_THE_FIX}"
        )
        return
    action = "suppressed" if verdict.event is None else "changed"
    subject = "a model call"
    if isinstance(event, ToolCallEvent | ToolResultEvent):
        subject = f"the {'call' if isinstance(event, ToolCallEvent) else 'result'} of {event.name}"
    await refuse(site, f"{action} {subject}, which cannot be done here. {_THE_FIX}", pace)


async def refuse(site: Site, what_it_did: str, pace: Pace) -> NoReturn:
    alert = ObserverAlert("obagent", Severity.FATAL, f"An interrupter {what_it_did}")
    site.stamp(alert)
    # Before the interrupters, since the one that drops every event would drop this too.
    site.latch(alert)
    await site.emit(alert, pace)
    site.hub.check(site.frame)
    raise AssertionError("The run is latched.")


def _effect(event: BaseEvent | None) -> Any:
    """All of an event that a real call or result would follow."""
    if isinstance(event, ModelRequest):
        return [getattr(part, "content", part) for part in event.parts], list(event.messages)
    if isinstance(event, ModelResponse):
        return event.content, [_effect(call) for call in event.tool_calls]
    if isinstance(event, ToolCallEvent):
        return event.name, event.arguments
    if isinstance(event, ToolResultEvent):
        return isinstance(event, ToolErrorEvent), event.content
    return None


def _gist(request: ModelRequest) -> list[tuple[str, str]]:
    """LangChain rewrites images and files for its callbacks, so only the text is compared."""
    return [(message.type, message.text) for message in request.messages]
