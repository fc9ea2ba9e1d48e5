"""The kinds of observer. Each run registers its own listeners for them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, overload

from obagent_otel._compat.ag2 import refuse_from_ag2
from obagent_otel._core.runtime import runtime
from obagent_otel._observers.armed_watches import WatchState
from obagent_otel._observers.conditions import Condition, Filter, as_condition
from obagent_otel._observers.context import Context, Observer, Stack
from obagent_otel._observers.events import alerts_in
from obagent_otel._observers.injection import Callback
from obagent_otel._observers.streams import Listener
from obagent_otel._observers.watches import Watch


class FunctionObserver:
    """What `observer` makes of a function."""

    def __init__(self, template: Listener) -> None:
        self._template = template
        self.name = template.name
        self.fail_closed = template.fail_closed

    def register(self, stack: Stack, context: Context) -> None:
        context.stream._add(replace(self._template, state={}))


Decorator = Callable[[Callable[..., Any]], FunctionObserver]


@overload
def observer(
    condition: Filter | None = None,
    callback: None = None,
    *,
    interrupt: bool = False,
    sync_to_thread: bool = True,
    fail_closed: bool = False,
    name: str = "",
) -> Decorator: ...


@overload
def observer(
    condition: Filter | None,
    callback: Callable[..., Any],
    *,
    interrupt: bool = False,
    sync_to_thread: bool = True,
    fail_closed: bool = False,
    name: str = "",
) -> FunctionObserver: ...


def observer(
    condition: Filter | None = None,
    callback: Callable[..., Any] | None = None,
    *,
    interrupt: bool = False,
    sync_to_thread: bool = True,
    fail_closed: bool = False,
    name: str = "",
) -> FunctionObserver | Decorator:
    """Makes an observer that calls a function, sync or async, for each event that matches.

    The function may return an `ObserverAlert`. With `interrupt`, it runs before the others and
    returns the event, a replacement, or None to suppress it. With `fail_closed`, an exception from
    it halts the run. In an async program a sync function runs in a thread, unless `sync_to_thread`
    is off.
    """
    refuse_from_ag2(condition, "events")
    if callable(condition) and not isinstance(condition, type | Condition):
        raise TypeError(
            "observer takes a filter first, and got a function. Write @observer(ToolCallEvent), "
            "or @observer() for every event."
        )
    test = as_condition(condition)

    def decorate(function: Callable[..., Any]) -> FunctionObserver:
        call = Callback(function)
        return FunctionObserver(
            Listener(call, name or call.name, test, interrupt, sync_to_thread, fail_closed)
        )

    return decorate if callback is None else decorate(callback)


class BaseObserver(ABC):
    """Calls `process` whenever its watch fires.

    The watch's progress and `ctx.state` are kept for each run, or with `across_runs` once for all.
    The object's own attributes are always shared. With `fail_closed`, an exception halts the run.
    """

    fail_closed = False
    _sync_to_thread = True

    def __init__(
        self, name: str, watch: Watch, *, fail_closed: bool | None = None, across_runs: bool = False
    ) -> None:
        refuse_from_ag2(watch, "watch")
        if not hasattr(watch, "arm") or isinstance(watch, type):
            raise TypeError(
                f"The observer {name} needs a watch, and got {watch!r}. "
                "For an event type, write EventWatch(ToolCallEvent)."
            )
        if across_runs and not isinstance(watch, Watch):
            raise TypeError("across_runs needs one of the watches of obagent_otel.watch.")
        self.name = name
        self.watch = watch
        self.across_runs = across_runs
        if fail_closed is not None:
            self.fail_closed = fail_closed
        self._process = Callback(self.process)
        self._shared_watch_state: WatchState | None = None
        self._shared_state: dict[str, Any] = {}

    @abstractmethod
    def process(self, events: list[Any], ctx: Context) -> Any:
        """Sync or async. It returns an `ObserverAlert` or None, and may take injected values."""

    def register(self, stack: Stack, context: Context) -> None:
        watch: Any = self.watch
        if not isinstance(watch, Watch):
            self._arm_copy(watch, stack, context)
            return
        listener = Listener(
            self._process,
            self.name,
            sync_to_thread=self._sync_to_thread,
            fail_closed=self.fail_closed,
            state=self._shared_state if self.across_runs else context.state,
        )
        watch_state = WatchState(watch._begin)
        if self.across_runs:
            with runtime.lock:
                watch_state = self._shared_watch_state = self._shared_watch_state or watch_state
        context.stream._watch(watch_state, listener, stack)

    def _arm_copy(self, watch: Any, stack: Stack, context: Context) -> None:
        """A watch of the user's own keeps its progress on itself, so each run arms a copy."""
        state = context.state

        async def fire(events: list[Any], ctx: Context) -> None:
            ctx = Context(ctx._scope, ctx.stream, state)
            try:
                answer = self._process(events, ctx)
                alerts = alerts_in(await answer if self._process.is_async else answer)
            except Exception as error:
                ctx._scope.report(self.name, error, halts=self.fail_closed)
            else:
                for alert in alerts:
                    await ctx.send(alert)

        watch = copy.deepcopy(watch)
        watch.arm(context.stream, fire)
        stack.callback(watch.disarm)


class CompositeObserver:
    """Several observers as one."""

    def __init__(self, *observers: Observer) -> None:
        self.observers = checked(observers)

    def register(self, stack: Stack, context: Context) -> None:
        for member in self.observers:
            context._scope.register(member, stack, Context(context._scope, context.stream, {}))


def checked(given: Observer | Iterable[Observer] | None) -> tuple[Observer, ...]:
    """Raises for anything but observers, since an ignored guard would be worse than an error."""
    if given is None:
        return ()
    members: Iterable[Any] = given if isinstance(given, Iterable) else [given]
    found: list[Observer] = []
    for member in members:
        if isinstance(member, type) or not hasattr(member, "register"):
            raise TypeError(
                f"{getattr(member, '__name__', member)!r} is not an observer. Decorate a function "
                "with @observer(...), or pass an instance, such as TokenMonitor()."
            )
        refuse_from_ag2(member, "observers")
        if isinstance(member, BaseObserver) and not hasattr(member, "_process"):
            raise TypeError(
                f"This {type(member).__name__} has no watch, and would get no events. "
                "Call super().__init__(name, watch) in its __init__."
            )
        found += member.observers if type(member) is CompositeObserver else [member]
    return tuple(found)
