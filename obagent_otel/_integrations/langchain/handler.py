"""The one callback handler. It keeps no state, and runs inline, in the caller's thread or task."""

from collections.abc import Callable, Coroutine, Sequence
from types import MethodType
from typing import Any
from uuid import UUID

# LangChain would import it on first reading a message, when a fork does not wait for that.
import langchain_core.prompt_values  # noqa: F401
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult

from obagent_otel._compat.langchain import add_handler_to_every_call
from obagent_otel._compat.python_frames import is_called_by_coroutine
from obagent_otel._core import context
from obagent_otel._core.calls import Request, Result, Retrieval, ToolCall
from obagent_otel._core.endings import ending_of
from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.hubs import CallMode, Hub, run_unsuspended
from obagent_otel._core.roots import RootFrame
from obagent_otel._core.runtime import runtime
from obagent_otel._core.values import text_of
from obagent_otel._guard import Guard, guard
from obagent_otel._integrations.calls import Call, find_parent
from obagent_otel._integrations.langchain import graphs, records, tracked_runs
from obagent_otel._integrations.langchain.tracked_runs import TrackedRun

Details = dict[str, Any]
# The rest of a callback's work: notifying observers, which may have to wait.
Rest = Coroutine[Any, Any, None] | None
Body = Callable[..., Rest]


class _Callback:
    """A callback that is async for LangChain's async manager if there are observers, else sync.

    One handler serves both managers. The async one awaits a coroutine on the program's own loop;
    the sync one would run it later and drop what it raises.
    """

    def __init__(self, body: Body) -> None:
        def blocking(handler: object, *args: Any, **details: Any) -> None:
            if (rest := body(CallMode.BLOCK, details, *args)) is not None:
                run_unsuspended(rest)

        async def awaited(handler: object, *args: Any, **details: Any) -> None:
            if (rest := body(CallMode.AWAIT, details, *args)) is not None:
                await rest

        self._blocking, self._awaited = blocking, awaited

    def __get__(self, handler: object, kind: type | None = None) -> Any:
        if handler is None:
            return self._blocking
        may_wait = runtime.has_observers and is_called_by_coroutine()
        return MethodType(self._awaited if may_wait else self._blocking, handler)


def _parent_of(details: Details) -> context.Parent | None:
    parent_id = details.get("parent_run_id")
    parent = find_parent(tracked_runs.find(parent_id), is_outermost=parent_id is None)
    if parent is not None:
        # The config of an outermost call is the program's own. LangChain hands it down the rest.
        run, within = parent.frame.run, parent.within
        is_outermost = within is None or within.frame.run is not run
        if is_outermost and run.captures and isinstance(run.root, RootFrame):
            metadata, tags = records.labels(details)
            if metadata or tags:
                run.root.label(metadata, tags)
    return parent


def _chain_started(mode: CallMode, details: Details, serialized: Any, inputs: Any) -> Rest:
    with guard:
        if (parent := _parent_of(details)) is not None and parent.frame.run.captures:
            tracked = TrackedRun(details["run_id"], parent)
            if (hub := parent.frame.run.hub) is not None:
                return _observed_chain_started(mode, hub, tracked, inputs, details)
            graphs.chain_started(tracked, inputs, details)
    return None


async def _observed_chain_started(
    mode: CallMode, hub: Hub, tracked: TrackedRun, inputs: Any, details: Details
) -> None:
    with hub.hold_events() as held, guard:
        graphs.chain_started(tracked, inputs, details)
    try:
        await held.announce(mode)
        if _is_refusable(tracked, details):
            hub.refuse_if_halted(tracked.frame)
    except BaseException as error:
        # LangChain reports no end for a run whose start raised.
        tracked.close(ending_of(error))
        raise


def _is_refusable(tracked: TrackedRun, details: Details) -> bool:
    """Whether a halt stops this node. Not an agent's, whose middleware may reply to the halt."""
    is_node = (
        tracked.owns_frame and isinstance(tracked.frame, ModuleFrame) and tracked.frame.graph_node
    )
    built_by = (details.get("metadata") or {}).get("ls_integration")
    return bool(is_node) and built_by != "langchain_create_agent"


def _chain_end(record: Callable[[TrackedRun, Any], None]) -> Body:
    def ended(mode: CallMode, details: Details, outcome: Any) -> Rest:
        if (tracked := tracked_runs.find(details["run_id"])) is None:
            return None
        if (hub := tracked.frame.run.hub) is None:
            record(tracked, outcome)
            return None
        with hub.hold_events() as held:
            record(tracked, outcome)
        return held.announce(mode)

    return ended


async def _start_call(mode: CallMode, details: Details, describe: Callable[[], Request]) -> None:
    call = None
    with guard:
        if (parent := _parent_of(details)) is not None:
            run = parent.frame.run
            if run.captures or run.hub is not None:
                request = describe()
                is_stubbable = getattr(request, "operation", "") != "text_completion"
                call = Call(parent, request, is_recorded=run.captures, is_stubbable=is_stubbable)
    if call is not None:
        await call.astart(mode)
        TrackedRun(details["run_id"], call.parent).own_call(call)


async def _end_call(
    mode: CallMode,
    details: Details,
    describe: Callable[[TrackedRun, Call], Result | None],
    error: BaseException | None = None,
) -> None:
    if (tracked := tracked_runs.find(details["run_id"])) is None or (call := tracked.call) is None:
        return
    tracked.forget()
    result = None
    with guard:
        result = describe(tracked, call)
    await call.aend(result, error, mode)


def _chat_started(
    mode: CallMode, details: Details, serialized: Any, messages: list[list[BaseMessage]]
) -> Rest:
    return _start_call(mode, details, lambda: records.model_call("chat", messages[0], details))


def _completion_started(
    mode: CallMode, details: Details, serialized: Any, prompts: list[str]
) -> Rest:
    def describe() -> Request:
        return records.model_call("text_completion", list(map(HumanMessage, prompts)), details)

    return _start_call(mode, details, describe)


def _model_replied(mode: CallMode, details: Details, response: LLMResult) -> Rest:
    return _end_call(
        mode, details, lambda tracked, call: records.model_reply(response, tracked.chunk_usage)
    )


def _model_failed(mode: CallMode, details: Details, error: BaseException) -> Rest:
    def describe(tracked: TrackedRun, call: Call) -> Result | None:
        if (refused := records.refused_reply(error)) is not None:
            return refused
        # A stream that broke off has a reply so far.
        if call.frame is not None and call.frame.streamed and (response := details.get("response")):
            return records.model_reply(response, tracked.chunk_usage, "error")
        return None

    return _end_call(mode, details, describe, error)


def _tool_started(mode: CallMode, details: Details, serialized: Any, text: str) -> Rest:
    def describe() -> Request:
        name = (serialized or {}).get("name") or details.get("name") or "tool"
        inputs = details.get("inputs")
        return ToolCall(name, text if inputs is None else inputs, details.get("tool_call_id"))

    return _start_call(mode, details, describe)


def _tool_returned(mode: CallMode, details: Details, output: Any) -> Rest:
    def describe(tracked: TrackedRun, call: Call) -> Result:
        return records.tool_output(output, getattr(call.request, "call_id", None))

    return _end_call(mode, details, describe)


def _retrieval_started(mode: CallMode, details: Details, serialized: Any, query: str) -> Rest:
    source = details.get("name") or "retriever"
    embeds = "ls_embedding_provider" in (details.get("metadata") or {})
    return _start_call(mode, details, lambda: Retrieval(source, text_of(query), embeds))


def _retrieved(mode: CallMode, details: Details, found: Sequence[Any]) -> Rest:
    return _end_call(mode, details, lambda tracked, call: records.documents(found))


def _failed(mode: CallMode, details: Details, error: BaseException) -> Rest:
    return _end_call(mode, details, lambda tracked, call: None, error)


class Handler(BaseCallbackHandler):
    run_inline = True
    # Properties in the base class, which LangChain reads before every event.
    ignore_chain = ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = False

    on_chain_start = _Callback(_chain_started)
    on_chain_end = _Callback(_chain_end(graphs.chain_returned))
    on_chain_error = _Callback(_chain_end(graphs.chain_raised))
    on_chat_model_start = _Callback(_chat_started)
    on_llm_start = _Callback(_completion_started)
    on_llm_end = _Callback(_model_replied)
    on_llm_error = _Callback(_model_failed)
    on_tool_start = _Callback(_tool_started)
    on_tool_end = _Callback(_tool_returned)
    on_retriever_start = _Callback(_retrieval_started)
    on_retriever_end = _Callback(_retrieved)
    on_tool_error = on_retriever_error = _Callback(_failed)

    @property
    def raise_error(self) -> bool:  # type: ignore[override]
        """Our own faults stop at the guard. What is left is `Halted`, which must get through."""
        return Guard.raises or runtime.has_observers

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **details: Any) -> None:
        if (tracked := tracked_runs.find(run_id)) is not None and tracked.call is not None:
            tracked.call.saw_chunk()
            usage = getattr(getattr(details.get("chunk"), "message", None), "usage_metadata", None)
            if usage and usage.get("input_tokens"):
                tracked.chunk_usage = usage

    def on_stream_event(self, event: Any, *, run_id: UUID, **details: Any) -> None:
        self.on_llm_new_token("", run_id=run_id)

    def on_interrupt(self, event: Any) -> None:
        """Some releases of LangGraph call these two on every handler, and warn without them."""

    on_resume = on_interrupt


_handler = Handler()


def _handler_for_now() -> Handler | None:
    if (activation := context.current_activation()) is not None:
        run = activation.frame.run
        return _handler if run.captures or run.hub is not None else None
    # Outside a run it serves the configured observers, and warns of a thread that lost its run.
    return _handler if runtime.open_runs or runtime.config.observers else None


def install() -> None:
    add_handler_to_every_call(_handler_for_now)
    context.framework_runs.append(tracked_runs.current)
