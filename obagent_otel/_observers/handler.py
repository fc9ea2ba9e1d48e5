"""The callback handler, once anything in the process is observed.

It announces a call before recording it, so a call that is stopped leaves no span.
"""

import inspect
import sys
import weakref
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult

from obagent_otel._core import context, endings, roots
from obagent_otel._core.frames import Frame
from obagent_otel._core.modules import ModuleFrame
from obagent_otel._core.roots import RootFrame
from obagent_otel._guard import guard
from obagent_otel._integrations import langchain as _capture
from obagent_otel._integrations.langchain import links
from obagent_otel._integrations.langchain.handler import Handler
from obagent_otel._observers import gate, translation
from obagent_otel._observers import hub as hubs
from obagent_otel._observers.dispatch import CallMode, in_callback
from obagent_otel._observers.events import (
    BaseEvent,
    ModelRequest,
    ToolCallEvent,
    ToolErrorEvent,
)
from obagent_otel._observers.loops import run_unsuspended
from obagent_otel._observers.scopes import ObserverScope
from obagent_otel.config import sdk_config


@dataclass
class _Call:
    scope: ObserverScope
    event: ModelRequest | ToolCallEvent
    claim: gate.Claim | None
    provider: str


# A call's hub holds it, so that one whose end is never reported goes with its run.
_calls: "weakref.WeakValueDictionary[UUID, _Call]" = weakref.WeakValueDictionary()


class _Paced:
    """A callback that is a coroutine function for LangChain's async manager, and plain otherwise.

    One handler serves both managers. The async one awaits a coroutine on the program's own loop;
    the sync one would run it later and drop what it raises.
    """

    def __init__(self, method: Callable[..., Coroutine[Any, Any, None]]) -> None:
        self._method = method
        self._unobserved = getattr(Handler, method.__name__)

    def __get__(self, handler: Handler, kind: type | None = None) -> Any:
        if not hubs.living and not sdk_config().observers:
            return self._unobserved.__get__(handler)
        record = self._unobserved.__get__(handler)
        if sys._getframe(1).f_code.co_flags & inspect.CO_COROUTINE:
            return partial(self._method, record, CallMode.AWAIT)
        return lambda *args, **kw: run_unsuspended(
            self._method(record, CallMode.BLOCK, *args, **kw)
        )


Record = Callable[..., None]


async def on_chain_start(record: Record, mode: CallMode, *args: Any, **details: Any) -> None:
    scope, stray = _scope_for(details)
    with _Moves(stray, details["run_id"]) as moves:
        record(*args, **details)
    link = links.find(details["run_id"])
    try:
        await moves.announce(mode)
        if scope is not None and link is not None and _is_refusable(link, details):
            scope.hub.admit(link.frame)
    except BaseException as error:
        # LangChain reports no end for a run whose start raised.
        if link is not None:
            link.close(endings.ending_of(error))
        raise


def _is_refusable(link: links.Link, details: dict[str, Any]) -> bool:
    """A graph's node, but not an agent's: its middleware may yet turn the halt into a reply."""
    is_node = link.owns_frame and isinstance(link.frame, ModuleFrame) and link.frame.graph_node
    built_by = (details.get("metadata") or {}).get("ls_integration")
    return bool(is_node) and built_by != "langchain_create_agent"


async def on_chain_end(record: Record, mode: CallMode, *args: Any, **details: Any) -> None:
    with _Moves() as moves:
        record(*args, **details)
    await moves.announce(mode)


async def on_chain_error(record: Record, mode: CallMode, *args: Any, **details: Any) -> None:
    await on_chain_end(record, mode, *args, **details)


async def on_chat_model_start(
    record: Record,
    mode: CallMode,
    serialized: Any,
    messages: list[list[BaseMessage]],
    **details: Any,
) -> None:
    event = partial(translation.request_event, messages[0], _model_of(details))
    await _start(partial(record, serialized, messages, **details), mode, event, details)


async def on_llm_start(
    record: Record, mode: CallMode, serialized: Any, prompts: list[str], **details: Any
) -> None:
    event = partial(translation.request_event, list(map(HumanMessage, prompts)), _model_of(details))
    await _start(partial(record, serialized, prompts, **details), mode, event, details)


async def on_tool_start(
    record: Record, mode: CallMode, serialized: Any, input_str: str, **details: Any
) -> None:
    name = (serialized or {}).get("name") or details.get("name") or "tool"
    arguments = input_str if details.get("inputs") is None else details["inputs"]
    event = partial(translation.call_event, name, arguments, details.get("tool_call_id"))
    await _start(partial(record, serialized, input_str, **details), mode, event, details)


async def on_retriever_start(record: Record, mode: CallMode, *args: Any, **details: Any) -> None:
    if (scope := gate.scope_of(_frame_around(details))) is not None:
        await gate.check(scope, mode)
    record(*args, **details)


async def on_llm_end(record: Record, mode: CallMode, response: LLMResult, **details: Any) -> None:
    def event(call: _Call) -> BaseEvent:
        first = response.generations[0][0] if any(response.generations[:1]) else None
        message = getattr(first, "message", None) or AIMessage(first.text if first else "")
        call.scope.hub.heard_ids.append(message.id)
        report = (response.llm_output or {}) | ((first and first.generation_info) or {})
        model = call.event.model if isinstance(call.event, ModelRequest) else ""
        return translation.response_event(message, report, model, call.provider)

    await _end(partial(record, response, **details), mode, event, details["run_id"])


async def on_llm_error(
    record: Record, mode: CallMode, error: BaseException, **details: Any
) -> None:
    await _end(partial(record, error, **details), mode, lambda call: None, details["run_id"])


async def on_tool_end(record: Record, mode: CallMode, output: Any, **details: Any) -> None:
    def event(call: _Call) -> BaseEvent:
        assert isinstance(call.event, ToolCallEvent)
        call.scope.hub.heard_ids.append(call.event.id)
        return translation.result_event(call.event, output)

    await _end(partial(record, output, **details), mode, event, details["run_id"])


async def on_tool_error(
    record: Record, mode: CallMode, error: BaseException, **details: Any
) -> None:
    def event(call: _Call) -> BaseEvent | None:
        assert isinstance(call.event, ToolCallEvent)
        has_failed = endings.ending_of(error).status == endings.FAILED
        return ToolErrorEvent.from_call(call.event, error) if has_failed else None

    await _end(partial(record, error, **details), mode, event, details["run_id"])


async def _start(
    record: Record,
    mode: CallMode,
    make_event: Callable[[], ModelRequest | ToolCallEvent],
    details: dict[str, Any],
) -> None:
    scope, stray = _scope_for(details)
    call = None
    if scope is not None:
        with guard:
            event, claim = make_event(), gate.claimed.get()
            provider = (details.get("metadata") or {}).get("ls_provider") or ""
            call = _Call(scope, event, claim if claim and claim.covers(event) else None, provider)
    try:
        if call is not None and call.claim is None:
            # The observers get an event of their own, since they may change it.
            decision = await gate.announce_call(call.scope, call.event.replace(), mode)
            await gate.demand_unchanged(call.scope, call.event, decision, mode)
        elif scope is not None:
            await gate.check(scope, mode)
    except BaseException as error:
        if stray is not None:
            stray.end(endings.ending_of(error))
        raise
    if call is not None:
        call.scope.hub.calls[details["run_id"]] = _calls[details["run_id"]] = call
    with _Moves(stray, details["run_id"]):
        record()


async def _end(
    record: Record, mode: CallMode, make_event: Callable[[_Call], BaseEvent | None], run_id: UUID
) -> None:
    call = _calls.pop(run_id, None)
    if call is None:
        record()
        return
    call.scope.hub.calls.pop(run_id, None)
    # A call in no run has one of its own, which must last until the result has been heard.
    stray = None
    if (link := links.find(run_id)) is not None:
        stray, link.frame.own_run = link.frame.own_run, None
    record()
    event = None
    with guard:
        event = make_event(call)
    try:
        if event is not None:
            decision = await gate.announce(call.scope, event, mode)
            if call.claim is not None:
                call.claim.decision = decision
            else:
                await gate.demand_unchanged(call.scope, event, decision, mode)
    finally:
        if link is not None and stray is not None:
            stray.end(link.frame.ending or endings.RETURNED)


def _model_of(details: dict[str, Any]) -> str:
    return str((details.get("metadata") or {}).get("ls_model_name") or "")


def _frame_around(details: dict[str, Any]) -> Frame | None:
    link, activation = links.find(details.get("parent_run_id")), context.current_activation()
    if link is not None and (activation is None or link.tick > activation.tick):
        return link.started_frame()
    return activation.frame if activation is not None else None


def _scope_for(details: dict[str, Any]) -> tuple[ObserverScope | None, RootFrame | None]:
    """Work in no run gets one of its own, which the observers given to `configure` guard."""
    frame = _frame_around(details)
    if frame is not None or not sdk_config().observers or in_callback.get() is not None:
        return gate.scope_of(frame), None
    stray = roots.adopt_orphan() if roots.open_runs else None
    stray = stray or RootFrame(roots.ORPHANS_AGENT, "", None, is_recorded=False)
    stray.is_quiet = True
    return ObserverScope(hubs.hub_for(stray), stray), stray


class _Moves:
    """Holds the events of the modules that recording starts and ends, to deliver at our mode."""

    def __init__(self, stray: RootFrame | None = None, run_id: UUID | None = None) -> None:
        self._events: list[tuple[ObserverScope, BaseEvent]] = []
        self._activation = context.Activation(stray) if stray is not None else None
        self._run_id = run_id

    def __enter__(self) -> "_Moves":
        self._token = hubs.held_events.set(self._events)
        if self._activation is not None:
            self._activation.enter()
        return self

    def __exit__(self, *raised: object) -> None:
        hubs.held_events.reset(self._token)
        if self._activation is None:
            return
        self._activation.exit()
        stray, link = self._activation.frame, links.find(self._run_id)
        if link is None:
            stray.end()
        elif link.owns_frame:
            link.frame.own_run = stray
        else:
            link.own(stray)

    async def announce(self, mode: CallMode) -> None:
        for scope, event in self._events:
            await gate.announce(scope, event, mode)


_CALLBACKS = (
    on_chain_start, on_chain_end, on_chain_error, on_chat_model_start, on_llm_start, on_llm_end,
    on_llm_error, on_tool_start, on_tool_end, on_tool_error, on_retriever_start,
)  # fmt: skip


@cache
def install() -> None:
    members: dict[str, Any] = {each.__name__: _Paced(each) for each in _CALLBACKS}
    # Our own faults stop at the guard. What is left to raise is `Halted`, and must get through.
    members["raise_error"] = True
    _capture.install()
    _capture.extend_handler(type("Handler", (Handler,), members))
