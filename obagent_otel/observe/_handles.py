"""The handle through which a module declares its input and structure, and reports its output."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from obagent_otel._core import context
from obagent_otel._core.frames import Frame, ModuleFrame
from obagent_otel._core.usage import stated_count
from obagent_otel._core.values import text_of
from obagent_otel._guard import guard, warn_once
from obagent_otel._integrations import manual
from obagent_otel.observe import _declaring, _fanout, _observing
from obagent_otel.observe._blocks import InputBlock, checked, render
from obagent_otel.observe._lineage import OutRef, Ref
from obagent_semconv.usage import Usage

if TYPE_CHECKING:
    from obagent_otel._observers.conditions import Filter

Item = TypeVar("Item")
Result = TypeVar("Result")


class Observable:
    """What the handles of runs and modules share."""

    _observed: ModuleFrame

    def observer(
        self,
        condition: "Filter | None" = None,
        callback: Callable[..., Any] | None = None,
        **options: Any,
    ) -> Any:
        """`observers.observer`, attached here from now on. It returns the observer."""
        from obagent_otel._observers.observers import observer

        make = observer(condition, **options)

        def decorate(function: Callable[..., Any]) -> Any:
            _observing.attach(self._observed, [made := make(function)])
            return made

        return decorate if callback is None else decorate(callback)

    def _has_ended(self, method: str) -> bool:
        frame = self._observed
        if frame.ending is not None and frame.run.recording:
            warn_once(
                f"obagent: {method} was called on {frame.module_key} after it had ended, and was "
                "not recorded. Call it inside the `with` block."
            )
        return frame.ending is not None


class ModuleHandle(Observable):
    """One instance of a module. Thread-safe."""

    def __init__(self, frame: ModuleFrame) -> None:
        self._frame = self._observed = frame

    @property
    def module_key(self) -> str:
        return self._frame.module_key

    @property
    def inst_id(self) -> str:
        return self._frame.span_id

    @property
    def path(self) -> str:
        """The path from the run's root, as in `run.review.judge#0`. It is not an identity."""
        steps = []
        frame = self._frame
        while frame.caller is not None:
            if frame.body is None:
                steps.append(f"{frame.name}#{frame.branch_key}" if frame.branch_key else frame.name)
            frame = frame.caller
        return ".".join(["run", *reversed(steps)])

    def declare(
        self,
        *,
        system_prompt: Any = "",
        blocks: Iterable[InputBlock] | None = None,
        tools: Iterable[Any] | None = None,
        title: str = "",
        kind: str | None = None,
        module_key: str = "",
        summary: str = "",
        view: Any = None,
        model: Any = "",
        runtime: Mapping[str, Any] | None = None,
        source_fn: Callable[..., Any] | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> str:
        """Records structure and input, and returns the text to send to the model.

        It adds to what `spec=` and earlier calls gave. `runtime` holds the model's parameters.
        """
        frame = self._frame
        listed = None if blocks is None else checked(blocks)
        prompt = render(listed or ())
        if self._has_ended("declare"):
            return prompt
        if listed is not None:
            frame.prompt = lambda: prompt
        frame.declared = True
        if kind is not None:
            frame.kind = _declaring.checked_kind(kind)
        if module_key:
            frame.rename(text_of(module_key))
        _declaring.label(frame, title, summary, view)
        declaration = _declaring.given(
            system_prompt=system_prompt,
            tools=tools,
            model=model,
            parameters=runtime,
            source=source_fn,
        )
        _declaring.declare(frame, _declaring.from_spec(extra) | declaration, listed)
        return prompt

    def set_output(self, data: Any, *, ok: bool | None = None, images: Any = None) -> None:
        """Records the output as it is now.

        `ok` says whether the module ran, not whether its verdict was favourable. `images` is a list
        of URLs, or "auto" to find them in `data`.
        """
        if not self._has_ended("set_output"):
            _declaring.set_output(self._frame, data, ok, images)

    def out(self, field: str = "") -> OutRef:
        """The output, or a dotted path into it, for another module's `InputBlock(value=...)`."""
        frame = self._frame
        if not frame.has_output:
            warn_once(
                f"obagent: out() was called on {frame.module_key} before it had an output, so the "
                "value is None. Call set_output first."
            )
        ref = Ref(path=self.path, label=frame.title or frame.name, inst_id=frame.span_id)
        return OutRef(frame.output, ref).field(field)

    def map(
        self,
        node_key: str,
        fn: Callable[["ModuleHandle", Item], Result],
        items: Iterable[Item],
        *,
        kind: str = "llm",
        module_key: str = "",
        keys: Sequence[object] | None = None,
        titles: Sequence[str] | None = None,
        max_workers: int = 8,
        spec: Any = None,
        view: Any = None,
    ) -> list[Result | Exception]:
        """Calls `fn(handle, item)` for each item in threads, as instances of one module.

        Results keep their order. For a branch that raised, the result is its exception.
        """
        plan = _fanout.Plan(node_key, kind, module_key, keys, titles, spec, view, max_workers)
        return _fanout.in_threads(
            self._parent(), plan, lambda frame, item: fn(handle_of(frame), item), list(items)
        )

    async def amap(
        self,
        node_key: str,
        fn: Callable[["ModuleHandle", Item], Awaitable[Result]],
        items: Iterable[Item],
        *,
        kind: str = "llm",
        module_key: str = "",
        keys: Sequence[object] | None = None,
        titles: Sequence[str] | None = None,
        max_workers: int = 8,
        spec: Any = None,
        view: Any = None,
    ) -> list[Result | Exception]:
        """`map` for a coroutine function, with at most `max_workers` branches at work at once."""
        plan = _fanout.Plan(node_key, kind, module_key, keys, titles, spec, view, max_workers)
        return await _fanout.in_tasks(
            self._parent(), plan, lambda frame, item: fn(handle_of(frame), item), list(items)
        )

    def record_stage(
        self,
        key: str,
        *,
        fn: Callable[..., Any] | None = None,
        title: str = "",
        blocks: Iterable[InputBlock] | None = None,
        output: Any = None,
        ok: bool | None = None,
        note: str = "",
        module_key: str = "",
        view: Any = None,
    ) -> None:
        """Records finished code as a module. `fn` is not called: its source is the structure."""
        frame = _declaring.new_module(self._parent(), key, "code", module_key=module_key)
        _declaring.label(frame, title, view=view)
        _declaring.declare(frame, _declaring.given(source=fn, note=note), checked(blocks or ()))
        frame.start(manual.sequential())
        if output is not None:
            _declaring.set_output(frame, output, images="auto")
        frame.state_ok(ok)
        frame.end()

    def record_llm(
        self,
        *,
        content: Any = "",
        reasoning: str = "",
        tool_calls: Any = None,
        label: str = "",
        ok: bool | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        payload: Any = None,
    ) -> None:
        """Records a model call made without LangChain. `payload` is what the model was sent."""
        usage = Usage(
            stated_count(input_tokens, "record_llm"), stated_count(output_tokens, "record_llm")
        )
        reply = manual.Reply(content, reasoning, tool_calls)
        if self._is_recorded_or_observed():
            manual.model_call(self._parent(), payload, reply, usage, label, ok)

    def record_tool(
        self,
        name: str,
        args: Any = None,
        result: Any = None,
        *,
        ok: bool | None = None,
        tool_call_id: str | None = None,
    ) -> None:
        if self._is_recorded_or_observed():
            manual.tool_call(self._parent(), name, args, result, ok, tool_call_id)

    def record_note(self, text: str, *, label: str = "", ok: bool | None = None) -> None:
        if self._frame.run.recording:
            with guard:
                manual.note(self._parent(), text, label, ok)

    def record_messages(self, messages: Any) -> None:
        """Records a finished conversation as its model calls and tool calls.

        It takes LangChain messages, OpenAI-style dicts, or a graph's state that has `messages`.
        """
        if self._is_recorded_or_observed():
            manual.conversation(self._parent(), messages)

    def _is_recorded_or_observed(self) -> bool:
        return self._frame.run.recording or self._frame.run.hub is not None

    def _parent(self) -> Frame:
        """This module, or the tool of its own that the code is running in."""
        running = context.current_frame()
        return running if running is not None and running.module is self._frame else self._frame


def handle_of(frame: ModuleFrame) -> ModuleHandle:
    if frame.handle is None:
        frame.handle = ModuleHandle(frame)
    handle: ModuleHandle = frame.handle
    return handle


def current() -> ModuleHandle | None:
    """The innermost module. Inside a graph that is the node, declared or not."""
    frame = context.current_frame()
    return None if frame is None else handle_of(frame.module)


def declared_module() -> ModuleFrame | None:
    """The innermost declared module."""
    running = context.current_frame()
    frame = running.module if running else None
    while frame is not None and not frame.declared:
        frame = frame.caller
    return frame


def rendered() -> str:
    """The prompt that the current module's slots make, or "" where it has none."""
    frame = declared_module()
    return frame.prompt() if frame is not None and frame.prompt is not None else ""
