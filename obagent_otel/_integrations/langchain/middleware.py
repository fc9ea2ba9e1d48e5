"""The middleware that lets observers change what a `create_agent` agent really does."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Literal

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from obagent_otel._core.hubs import CallMode, run_unsuspended
from obagent_otel._integrations.langchain import interception, translation
from obagent_otel._observers import calls, events, gate
from obagent_otel._observers.halts import Halted, HaltSignal
from obagent_otel._observers.policies import AlertPolicy, shows_alerts
from obagent_otel._observers.scopes import ObserverScope

Handler = Callable[[Any], Awaitable[Any]]


class ObserverMiddleware(AgentMiddleware[Any, Any]):
    """Applies interrupters to the agent's calls and results, and shows alerts to its model.

    Put it last, so that it sees each call as it is really made. Alerts are shown if this or the run
    has an `AlertPolicy` in its `assembly`. With `on_halt="reply"`, a halt ends the agent with a
    `HALTED: ...` message instead of raising. Where nothing observes, it does nothing.
    """

    def __init__(
        self,
        *,
        assembly: Iterable[AlertPolicy] = (),
        on_halt: Literal["raise", "reply"] = "raise",
    ) -> None:
        super().__init__()
        if on_halt not in ("raise", "reply"):
            raise ValueError(f'on_halt must be "raise" or "reply", not {on_halt!r}.')
        self._shows_alerts = shows_alerts(assembly)
        self._replies = on_halt == "reply"

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        if (scope := gate.current_scope()) is None:
            return handler(request)
        return run_unsuspended(
            self._model_call(scope, CallMode.BLOCK, request, _awaitable(handler))
        )

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        if (scope := gate.current_scope()) is None:
            return await handler(request)
        return await self._model_call(scope, CallMode.AWAIT, request, handler)

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        if (scope := gate.current_scope()) is None:
            return handler(request)
        return run_unsuspended(self._tool_call(scope, CallMode.BLOCK, request, _awaitable(handler)))

    async def awrap_tool_call(self, request: Any, handler: Handler) -> Any:
        if (scope := gate.current_scope()) is None:
            return await handler(request)
        return await self._tool_call(scope, CallMode.AWAIT, request, handler)

    async def _model_call(
        self, scope: ObserverScope, mode: CallMode, request: ModelRequest[Any], handler: Handler
    ) -> Any:
        asked: list[BaseMessage] = [*filter(None, [request.system_message]), *request.messages]

        async def send(messages: list[BaseMessage]) -> Any:
            if messages is asked:
                return await handler(request)
            has_system = bool(messages) and isinstance(messages[0], SystemMessage)
            changes: dict[str, Any] = {
                "system_message": messages[0] if has_system else None,
                "messages": messages[has_system:],
            }
            return await handler(request.override(**changes))

        try:
            response, reply = await interception.call_model(
                scope,
                mode,
                request.model,
                asked,
                send,
                shows_alerts=self._shows_alerts or scope.run.shows_alerts,
            )
            if reply is not None:
                try:
                    response = _with_reply(request, response, reply)
                except interception.MALFORMED as error:
                    await interception.refuse_malformed(scope, "a reply", error, mode)
            if self._replies and _is_last(response):
                # A halt on the last reply has no later call to stop.
                scope.run.check(scope.frame)
        except (HaltSignal, Halted):
            if (text := self._reply_to_halt(scope)) is None:
                raise
            # An agent that owes a structured answer would ask the model again for ever.
            answer = text if request.response_format is not None else None
            return ModelResponse([AIMessage(text)], answer)
        return response

    async def _tool_call(
        self, scope: ObserverScope, mode: CallMode, request: Any, handler: Handler
    ) -> Any:
        call = request.tool_call
        asked = calls.call_event(call["name"], call["args"], call["id"])

        async def send(changed: events.ToolCallEvent | None) -> Any:
            if changed is None:
                return await handler(request)
            tools = {tool.name: tool for tool in getattr(request.runtime, "tools", None) or ()}
            tool = request.tool if changed.name == asked.name else tools.get(changed.name)
            made = call | {"name": changed.name, "args": changed.serialized_arguments}
            return await handler(request.override(tool_call=made, tool=tool))

        try:
            return await interception.call_tool(scope, mode, asked, send)
        except (HaltSignal, Halted):
            if (text := self._reply_to_halt(scope)) is None:
                raise
            return ToolMessage(text, tool_call_id=asked.id, name=asked.name, status="error")

    def _reply_to_halt(self, scope: ObserverScope) -> str | None:
        if not self._replies or (run := scope.run.halting()) is None:
            return None
        run.has_replied = True
        return f"HALTED: {run.halted().reason}"


def _is_last(response: ModelResponse[Any]) -> bool:
    asks_for_tools = any(getattr(message, "tool_calls", ()) for message in response.result)
    return response.structured_response is not None or not asks_for_tools


def _awaitable(handler: Callable[[Any], Any]) -> Handler:
    async def call(request: Any) -> Any:
        return handler(request)

    return call


def _with_reply(
    request: ModelRequest[Any], response: ModelResponse[Any] | None, reply: events.ModelResponse
) -> ModelResponse[Any]:
    made = response.result if response is not None else []
    message = translation.reply_of(reply, made[0] if made else None)
    asked = {call.id for call in reply.tool_calls}
    # These are the tool messages for the call that gave the structured response, and quote it.
    answers = [each for each in made[1:] if getattr(each, "tool_call_id", None) in asked]
    had_answer = response is not None and response.structured_response is not None
    if request.response_format is None or (reply.tool_calls and not had_answer):
        return ModelResponse([message, *answers])
    schema = getattr(request.response_format, "schema", request.response_format)
    answer = interception.structured(reply, schema)
    receipts = [each.model_copy(update={"content": str(answer)}) for each in answers]
    return ModelResponse([message, *receipts], answer)
