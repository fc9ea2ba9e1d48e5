"""The middleware that AG2 makes once for each ask."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from contextvars import ContextVar
from functools import cache
from typing import Any

from ag2 import Agent, events
from ag2.middleware import BaseMiddleware

from obagent_otel._core import endings
from obagent_otel._core.calls import ModelCall, ToolCall, ToolOutput
from obagent_otel._core.context import Parent
from obagent_otel._core.frames import Frame, ModuleFrame
from obagent_otel._core.hubs import CallMode
from obagent_otel._core.roots import RootFrame, add_tokens
from obagent_otel._core.usage import token_count
from obagent_otel._guard import guard
from obagent_otel._integrations.ag2 import reading
from obagent_otel._integrations.calls import Call
from obagent_otel._observers.alert_spans import begin_alert, end_alert, record_alert

# Takes an agent's name, message and structure. Opens the module, and a run if none is open, and
# yields the frames of both.
OpenModule = Callable[
    [str, Any, dict[str, Any]], AbstractAsyncContextManager[tuple[ModuleFrame, RootFrame | None]]
]
Next = Callable[[Any, Any], Awaitable[Any]]

_current_recorder: ContextVar["Recorder | None"] = ContextVar("obagent_otel.ag2", default=None)


class Recorder(BaseMiddleware):
    # Stays None in a second copy of the plug-in on the same ask, which then only passes calls on.
    _module: ModuleFrame | None = None

    def __init__(self, event: Any, context: Any, open_module: OpenModule) -> None:
        super().__init__(event, context)
        self._open_module = open_module
        found = list(context.dependencies.values())
        self._agent = next((each for each in found if isinstance(each, Agent)), None)
        configs = (each for each in found if hasattr(each, "create_files_client"))
        self._config = next(configs, getattr(self._agent, "config", None))
        # FATAL alerts stay open until it is known whether AG2 halts for them.
        self._fatal: list[tuple[Any, Frame | None]] = []
        self._is_halted = False
        # Input and output tokens: of this ask, and of recorded sub-agents not yet rolled up.
        self._spent = [0, 0]
        self._recorded_below = [0, 0]

    async def on_turn(self, call_next: Next, event: Any, ag2_context: Any) -> Any:
        outer = _current_recorder.get()
        if outer is not None and outer.context is self.context:
            return await call_next(event, ag2_context)
        name = getattr(self._agent, "name", "") or "agent"
        asked = reading.content_of(getattr(event, "parts", ()))
        structure = {}
        with guard:
            structure = reading.structure_of(self._agent, self._config)
        async with AsyncExitStack() as stack:
            module, root = await stack.enter_async_context(
                self._open_module(name, asked, structure)
            )
            self._module = module
            kinds = events.ObserverAlert | events.HaltEvent | events.UsageEvent
            stack.enter_context(ag2_context.stream.where(kinds).sub_scope(self._on_event))
            stack.callback(_current_recorder.reset, _current_recorder.set(self))
            stack.callback(self._close, outer)
            response = await call_next(event, ag2_context)
            output = getattr(response, "content", None)
            if module.ending is None:
                module.set_output(output)
            if self._is_halted:
                module.end(endings.Ending(endings.HALTED))
            if root is not None:
                root.stated_status = endings.HALTED if self._is_halted else endings.SUCCESS
                if output is not None:
                    root.set_output(output)
            return response

    def _close(self, outer: "Recorder | None") -> None:
        self._end_fatal_alerts(())
        if outer is not None:
            for side, tokens in enumerate(self._spent):
                outer._recorded_below[side] += tokens

    async def _on_event(self, event: Any) -> None:
        assert self._module is not None
        with guard:
            if isinstance(event, events.UsageEvent):
                self._count(event)
            elif isinstance(event, events.HaltEvent):
                self._is_halted = True
                if not self._end_fatal_alerts(event.alerts):
                    alert = events.ObserverAlert(
                        source=event.source, severity=events.Severity.FATAL, message=event.reason
                    )
                    record_alert(self._module, alert, halt=True)
            elif reading.is_fatal(event):
                self._fatal.append((event, begin_alert(self._module, event)))
            else:
                record_alert(self._module, event)

    def _end_fatal_alerts(self, halting: Sequence[Any]) -> bool:
        """Ends the open alerts, and says whether one of them is what halted the agent."""
        waiting, self._fatal = self._fatal, []
        causes = [(each.source, each.message) for each in halting]
        cause = next((f for alert, f in waiting if (alert.source, alert.message) in causes), None)
        for _, frame in waiting:
            end_alert(frame, halt=frame is cause)
        return cause is not None

    def _count(self, event: Any) -> None:
        """Model calls carry their own tokens. The rest go on the run, unless recorded below."""
        assert self._module is not None
        counts = [
            token_count(event.usage.prompt_tokens),
            token_count(event.usage.completion_tokens),
        ]
        unrecorded = [0, 0]
        for side, count in enumerate(counts):
            self._spent[side] += count or 0
            known = min(count or 0, self._recorded_below[side]) if event.kind == "subtask" else 0
            self._recorded_below[side] -= known
            unrecorded[side] = (count or 0) - known
        if event.kind != "model_call" and any(unrecorded):
            add_tokens(self._module.run.root, *unrecorded)

    async def on_llm_call(self, call_next: Next, history: Sequence[Any], ag2_context: Any) -> Any:
        if (module := self._module) is None or not (module.run.recording or module.run.hub):
            return await call_next(history, ag2_context)
        prompt = list(ag2_context.prompt)
        unread = ModelCall(None, *reading.model_of(self._config))

        def request() -> ModelCall:
            with guard:
                parameters = reading.parameters_of(self._config)
                parameters["tools"] = reading.tools_of(self._agent)
                messages = reading.messages_of(prompt, history)
                return unread._replace(messages=messages, parameters=parameters)
            return unread

        call = Call(Parent(module), unread if module.run.hub is None else request())
        await call.announce_start(CallMode.AWAIT)
        call.update(unread)
        start_ns = time.time_ns()
        # After a FATAL alert AG2 may skip the call, and a span cannot be withdrawn.
        may_halt = self._is_halted or any(map(reading.is_fatal, history))
        if not may_halt:
            call.record_start()

        @cache
        def describe() -> None:
            call.update(request())
            if may_halt:
                call.record_start(start_ns=start_ns)

        def read_current_prompt() -> None:
            # AG2's policies run inside this hook, and change the prompt only while the call lasts.
            prompt[:] = ag2_context.prompt
            if not may_halt:
                describe()

        read_soon = asyncio.get_running_loop().call_soon(read_current_prompt)
        try:
            response = await call_next(history, ag2_context)
        except BaseException as error:
            describe()
            call.abandon(endings.ending_of(error))
            raise
        finally:
            read_soon.cancel()
        self._is_halted = self._is_halted and (response.content or "").startswith("HALTED")
        if self._is_halted:
            call.abandon(endings.Ending(endings.HALTED))
            return response
        describe()
        reply = None
        with guard:
            reply = reading.model_reply(response)
        await call.aend(reply)
        return response

    async def on_tool_execution(self, call_next: Next, event: Any, ag2_context: Any) -> Any:
        if self._module is None:
            return await call_next(event, ag2_context)
        call = Call(
            Parent(self._module), ToolCall(event.name, reading.arguments_of(event), event.id)
        )
        await call.astart()
        try:
            with call.activate():
                result = await call_next(event, ag2_context)
        except BaseException as error:
            call.abandon(endings.ending_of(error))
            raise
        # A failure is returned, not raised.
        if isinstance(result, events.ToolErrorEvent):
            await call.aend(error=result.error)
            return result
        output = None
        with guard:
            if isinstance(result, events.ToolResultEvent):
                output = ToolOutput(reading.result_of(result))
        await call.aend(output)
        return result
