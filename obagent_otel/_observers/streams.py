"""What every stream offers: subscribing to its events, and sending one."""

import asyncio
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from obagent_otel._observers.armed_watches import ArmedWatch, WatchState
from obagent_otel._observers.conditions import EVERYTHING, Condition, Filter, as_condition
from obagent_otel._observers.events import BaseEvent
from obagent_otel._observers.injection import Callback
from obagent_otel._observers.loops import LoopBridge, Pending

MAX_EVENTS = 10_000

Function = Callable[..., Any]


class History:
    """The newest events of a stream, oldest first. Iterate over it, or await `get_events()`."""

    def __init__(self, read: Callable[[], list[BaseEvent]]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[BaseEvent]:
        return iter(self._read())

    async def get_events(self) -> list[BaseEvent]:
        return await asyncio.to_thread(self._read)


@dataclass(eq=False)
class Listener:
    callback: Callback
    name: str = ""
    condition: Condition = EVERYTHING
    interrupt: bool = False
    sync_to_thread: bool = True
    fail_closed: bool = False
    state: dict[str, Any] = field(default_factory=dict)
    # Set for a watch. It turns an event into the batches to call back with.
    feed: Callable[[BaseEvent], list[Any]] | None = None
    # The stream that the callback sees as its context's.
    stream: "Stream | None" = None
    id: uuid.UUID = field(default_factory=uuid.uuid4)


class Timers(Protocol):
    """Where a stream's watches are called when time alone makes them fire."""

    bridge: LoopBridge

    def fire(self, listener: Listener, batch: list[BaseEvent]) -> None: ...


class Stream(ABC):
    id: uuid.UUID | str
    history: History
    _scope: Timers
    _listeners: dict[uuid.UUID, Listener]

    @abstractmethod
    def _add(self, listener: Listener) -> None: ...

    @abstractmethod
    def unsubscribe(self, sub_id: uuid.UUID) -> None: ...

    @abstractmethod
    def send(self, event: BaseEvent, context: object = None) -> Pending:
        """Emits an event. Awaiting the result is optional, and `context` is not needed."""

    def subscribe(
        self,
        func: Function | None = None,
        *,
        interrupt: bool = False,
        sync_to_thread: bool = True,
        condition: Filter | None = None,
        fail_closed: bool = False,
    ) -> Any:
        """Calls `func` for each event, and gives an id for `unsubscribe`. Also a decorator."""
        test = as_condition(condition)

        def add(function: Function) -> uuid.UUID:
            call = Callback(function)
            listener = Listener(call, call.name, test, interrupt, sync_to_thread, fail_closed)
            self._add(listener)
            return listener.id

        return add if func is None else add(func)

    def where(self, condition: Filter) -> "Stream":
        """The same stream, for subscribers that want only these events."""
        return _Filtered(self, as_condition(condition))

    @contextmanager
    def sub_scope(self, func: Function, **options: Any) -> Iterator[None]:
        sub_id = self.subscribe(func, **options)
        try:
            yield
        finally:
            self.unsubscribe(sub_id)

    @contextmanager
    def join(self, *, max_events: int | None = None) -> Iterator[AsyncIterator[BaseEvent]]:
        """`with stream.join() as events:` gives those that come from now on, for `async for`."""
        loop = asyncio.get_running_loop()
        arrived: asyncio.Queue[BaseEvent] = asyncio.Queue()

        def hand_over(event: BaseEvent) -> None:
            # The loop may have closed while another thread was delivering.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(arrived.put_nowait, event)

        async def events() -> AsyncIterator[BaseEvent]:
            count = 0
            while max_events is None or count < max_events:
                count += 1
                yield await arrived.get()

        with self.sub_scope(hand_over, sync_to_thread=False):
            yield events()

    @asynccontextmanager
    async def get(self, condition: Filter) -> AsyncIterator["asyncio.Future[BaseEvent]"]:
        """`async with stream.get(HaltEvent) as halt:` gives a future of the next such event."""
        with self.where(condition).join(max_events=1) as events:
            first = asyncio.ensure_future(anext(events))
            try:
                yield first
            finally:
                first.cancel()

    def _keep(self, event: BaseEvent) -> None:  # noqa: B027
        """Adds an event to the history, if this is the stream that has it."""

    def _watch(
        self, watch_state: WatchState, listener: Listener, stack: ExitStack | AsyncExitStack
    ) -> uuid.UUID:
        """Calls the listener with a watch's batches. Its timer stops when the stack closes."""
        self._scope.bridge.capture_loop()
        armed = ArmedWatch(watch_state, partial(self._scope.fire, listener))
        listener.name = listener.name or listener.callback.name
        listener.feed = armed.feed
        self._add(listener)
        stack.callback(armed.stop)
        armed.set_timer()
        return listener.id


class _Filtered(Stream):
    def __init__(self, whole: Stream, condition: Condition) -> None:
        self._whole = whole
        self._condition = condition
        self._scope = whole._scope
        self.id = whole.id
        self.history = History(lambda: list(filter(condition, whole.history)))

    def _add(self, listener: Listener) -> None:
        listener.condition = self._condition & listener.condition
        self._whole._add(listener)

    def unsubscribe(self, sub_id: uuid.UUID) -> None:
        self._whole.unsubscribe(sub_id)

    def send(self, event: BaseEvent, context: object = None) -> Pending:
        return self._whole.send(event)
