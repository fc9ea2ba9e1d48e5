"""The adapter for functions under `@observe.tool`, whatever framework calls them."""

from collections.abc import Awaitable, Callable
from typing import Any

from obagent_otel._core import endings
from obagent_otel._core.calls import ToolCall, ToolOutput
from obagent_otel._core.context import Parent
from obagent_otel._core.hubs import CallMode
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import guard
from obagent_otel._integrations.calls import Call, current_call, find_parent

# For these tools the function's own record is used, since another library's span has less.
declared_names: set[str] = set()

# Runs the function. It is given the arguments that an interrupter has put in their place, or None.
Body = Callable[[dict[str, Any] | None], Awaitable[Any]]


def find_call(name: str, arguments: Callable[[], Any]) -> tuple[Parent, ToolCall] | None:
    """None if nothing records or observes the call, or its framework has already reported it."""
    with guard:
        outer = current_call()
        if outer and isinstance(outer.request, ToolCall) and outer.request.name == name:
            # Only the first call is the reported one. A recursive call is another.
            is_body, outer.has_function_started = not outer.has_function_started, True
            if is_body:
                return None
        if (parent := find_parent()) is None:
            return None
        request = ToolCall(name, arguments())
        if (matcher := parent.frame.run.matcher) is not None:
            matcher.note(request, None, "observe.tool")
            if (asked := matcher.take_requested(request)) is not None and not asked.is_guess:
                request = request._replace(call_id=asked.call.call_id)
        return parent, request
    return None


def new_call(parent: Parent, request: ToolCall) -> Call:
    is_recorded = parent.frame.run.recording
    call = Call(parent, request, is_recorded=is_recorded, is_stubbable=True, is_matched=True)
    call.has_function_started = True
    return call


async def make(parent: Parent, request: ToolCall, body: Body, mode: CallMode) -> Any:
    """What the function returns, or what an interrupter has put in its place."""
    if parent.frame.run.hub is None:
        return await _run(parent, request, body, None, mode)
    with runtime.loading:
        from langchain_core.messages import ToolMessage

        from obagent_otel._integrations.langchain import interception
        from obagent_otel._observers import calls, gate
        from obagent_otel._observers.events import ToolCallEvent

    if (scope := gate.scope_of(parent.frame)) is None:
        return await _run(parent, request, body, None, mode)
    asked = calls.call_event(*request)
    returned: list[Any] = []

    async def send(changed: ToolCallEvent | None) -> ToolMessage:
        if changed is not None and changed.name != request.name:
            await gate.refuse(scope, f"renamed the call of {request.name}, which is fixed.", mode)
        replaced = None if changed is None else changed.serialized_arguments
        made = ToolCall(request.name, request.arguments if changed is None else replaced, asked.id)
        returned.append(await _run(Parent(parent.frame), made, body, replaced, mode))
        return unchanged

    unchanged = ToolMessage("", tool_call_id=asked.id)
    ending = endings.RETURNED
    try:
        answer = await interception.call_tool(scope, mode, asked, send)
    except BaseException as error:
        ending = endings.ending_of(error)
        raise
    finally:
        if parent.own_run is not None:
            parent.own_run.end(ending)
    return returned[0] if answer is unchanged else answer.content


async def _run(
    parent: Parent, request: ToolCall, body: Body, replaced: dict[str, Any] | None, mode: CallMode
) -> Any:
    call = new_call(parent, request)
    await call.astart(mode)
    try:
        with call.activate():
            result = await body(replaced)
    except BaseException as error:
        await call.aend(None, error, mode)
        raise
    await call.aend(ToolOutput(result), None, mode)
    return result
