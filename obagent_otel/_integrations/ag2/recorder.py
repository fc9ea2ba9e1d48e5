"""The middleware that AG2 makes once for each ask."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from contextvars import ContextVar
from functools import cache
from typing import Any

from ag2 import Agent, events
from ag2.middleware import BaseMiddleware

from obagent_otel._core import context, endings
from obagent_otel._core.call_frames import ModelFrame, ToolFrame
from obagent_otel._core.frames import Frame
from obagent_otel._core.modules import ModuleFrame
from obagent_otel._core.usage import token_count, usage_of
from obagent_otel._guard import guard
from obagent_otel._integrations.ag2 import reading
from obagent_otel._observers import gate, translation
from obagent_otel._observers.alert_spans import begin_alert, end_alert, record_alert
from obagent_otel._observers.dispatch import CallMode
from obagent_otel._observers.events import (
    BaseEvent,
    ModelRequest,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResultEvent,
)
from obagent_otel.observe import InputBlock, _runs, _scopes

Next = Callable[[Any, Any], Awaitable[Any]]

_asking: ContextVar["Recorder | None"] = ContextVar("obagent_otel.ag2", default=None)


class Recorder(BaseMiddleware):
    # Stays None in a second copy of the plug-in on the same ask, which then only passes calls on.
    _module: ModuleFrame | None = None

    def __init__(self, event: Any, context: Any, agent: str, run_arguments: dict[str, Any]) -> None:
        super().__init__(event, context)
        self._run_name = agent
        self._run_arguments = run_arguments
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
        outer = _asking.get()
        if outer is not None and outer.context is self.context:
            return await call_next(event, ag2_context)
        name = getattr(self._agent, "name", "") or "agent"
        asked = reading.content_of(getattr(event, "parts", ()))
        around = context.current_frame()
        async with AsyncExitStack() as stack:
            run, observers = None, None
            if around is not None and around.run.is_real:
                observers = _runs.join_open_run(around, self._run_arguments)
            else:
                objective: dict[str, Any] = {"objective": asked} if isinstance(asked, str) else {}
                scope = _runs.run(self._run_name or name, **objective | self._run_arguments)
                run = await stack.enter_async_context(scope)
            handle = await stack.enter_async_context(_scopes.module(name, observers=observers))
            self._module = module = handle._frame
            module.ok_on_success = True
            with guard:
                block = InputBlock("Message", value=asked, key="message")
                handle.declare(
                    blocks=[block], extra=reading.structure_of(self._agent, self._config)
                )
            heard = events.ObserverAlert | events.HaltEvent | events.UsageEvent
            stack.enter_context(ag2_context.stream.where(heard).sub_scope(self._hear))
            stack.callback(_asking.reset, _asking.set(self))
            stack.callback(self._close, outer)
            response = await call_next(event, ag2_context)
            output = getattr(response, "content", None)
            handle.set_output(output)
            if self._is_halted:
                module.end(endings.Ending(endings.HALTED))
            if run is not None:
                status = endings.HALTED if self._is_halted else endings.SUCCESS
                run.finish(status=status, final_output=output)
            return response

    def _close(self, outer: "Recorder | None") -> None:
        self._settle_fatal(())
        if outer is not None:
            for side, tokens in enumerate(self._spent):
                outer._recorded_below[side] += tokens

    async def _hear(self, event: Any) -> None:
        assert self._module is not None
        with guard:
            if isinstance(event, events.UsageEvent):
                self._count(event)
            elif isinstance(event, events.HaltEvent):
                self._is_halted = True
                if not self._settle_fatal(event.alerts):
                    alert = events.ObserverAlert(
                        source=event.source, severity=events.Severity.FATAL, message=event.reason
                    )
                    record_alert(self._module, alert, halt=True)
            elif reading.is_fatal(event):
                self._fatal.append((event, begin_alert(self._module, event)))
            else:
                record_alert(self._module, event)

    def _settle_fatal(self, halting: Sequence[Any]) -> bool:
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
            _runs.RunHandle(self._module.run.root).account(*unrecorded)

    async def on_llm_call(self, call_next: Next, history: Sequence[Any], ag2_context: Any) -> Any:
        if (module := self._module) is None or not (module.run.recording or module.run.hub):
            return await call_next(history, ag2_context)
        model, provider = reading.model_of(self._config)
        prompt = list(ag2_context.prompt)
        await self._announce(
            lambda: translation.request_event(reading.messages_of(prompt, history), model)
        )
        frame = ModelFrame(module, model, provider)
        # After a FATAL alert there may be no call at all, and a span cannot be taken back.
        may_halt = self._is_halted or any(map(reading.is_fatal, history))
        if not may_halt:
            frame.start()

        @cache
        def describe() -> None:
            if module.run.recording:
                with guard:
                    request = reading.parameters_of(self._config)
                    request["tools"] = reading.tools_of(self._agent)
                    frame.set_request(reading.messages_of(prompt, history), request)
                    frame.touch()

        def see_prompt_in_flight() -> None:
            # AG2's policies run inside this hook, and change the prompt only while the call lasts.
            prompt[:] = ag2_context.prompt
            if not may_halt:
                describe()

        def end(ending: endings.Ending) -> None:
            describe()
            if may_halt:
                frame.start()
            frame.end(ending)

        glance = asyncio.get_running_loop().call_soon(see_prompt_in_flight)
        try:
            response = await call_next(history, ag2_context)
        except BaseException as error:
            end(endings.ending_of(error))
            raise
        finally:
            glance.cancel()
        self._is_halted = self._is_halted and (response.content or "").startswith("HALTED")
        if self._is_halted:
            frame.end(endings.Ending(endings.HALTED))
            return response
        describe()
        if module.run.recording:
            with guard:
                frame.set_usage(usage_of(None, reading.report_of(response)))
                frame.set_answerer(response.model, response.response_id)
                frame.set_replies([reading.reply_of(response)], [response.finish_reason or ""])
        end(endings.RETURNED)
        await self._announce(
            lambda: translation.response_event(
                reading.reply_of(response), reading.report_of(response), model, provider
            )
        )
        return response

    async def on_tool_execution(self, call_next: Next, event: Any, ag2_context: Any) -> Any:
        if self._module is None:
            return await call_next(event, ag2_context)
        arguments = reading.arguments_of(event)
        call = translation.call_event(event.name, arguments, event.id)
        await self._announce(call.replace)
        frame = ToolFrame(self._module, event.name, event.id)
        with guard:
            frame.set_arguments(arguments)
        frame.start()
        activation = context.Activation(frame)
        activation.enter()
        try:
            result = await call_next(event, ag2_context)
        except BaseException as error:
            frame.end(endings.ending_of(error))
            raise
        finally:
            activation.exit()
        # A failure is returned, not raised.
        if isinstance(result, events.ToolErrorEvent):
            frame.end(endings.ending_of(result.error))
            await self._announce(lambda: ToolErrorEvent.from_call(call, result.error))
            return result
        value = None
        with guard:
            if isinstance(result, events.ToolResultEvent):
                frame.set_result(value := reading.result_of(result))
        frame.end()
        await self._announce(lambda: ToolResultEvent.from_call(call, value))
        return result

    async def _announce(self, make_event: Callable[[], BaseEvent]) -> None:
        """Observers of ours guard an AG2 agent as they do any other work in their run."""
        if (scope := gate.scope_of(self._module)) is None:
            return
        event = None
        with guard:
            event = make_event()
        if event is not None:
            is_call = isinstance(event, (ModelRequest, ToolCallEvent))
            announce = gate.announce_call if is_call else gate.announce
            decision = await announce(scope, event, CallMode.AWAIT)
            await gate.demand_unchanged(scope, event, decision, CallMode.AWAIT)
