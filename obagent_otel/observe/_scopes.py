"""`with observe.module(...)`, and what it shares with `observe.run`."""

from collections.abc import Callable, Iterable
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from obagent_otel._compat.python_frames import calling_frame
from obagent_otel._core import context, roots
from obagent_otel._core.endings import ending_of
from obagent_otel._core.frames import ModuleFrame, Run
from obagent_otel._core.runtime import runtime
from obagent_otel._core.values import text_of
from obagent_otel._guard import guard, warn_once
from obagent_otel.observe import _declaring, _observing
from obagent_otel.observe._handles import ModuleHandle, handle_of
from obagent_otel.observe._wrapping import as_module, close

if TYPE_CHECKING:
    from obagent_otel._observers.context import Observer
    from obagent_otel.observe._blocks import InputBlock

Handle = TypeVar("Handle")
Function = TypeVar("Function", bound=Callable[..., Any])


class Scope(Generic[Handle]):
    """A context manager, sync or async, that starts a frame and makes it current."""

    def __init__(
        self, begin: Callable[[], ModuleFrame], handle: Callable[[ModuleFrame], Handle]
    ) -> None:
        self.begin = begin
        self._handle = handle
        self._entered: dict[context.Activation, None] = {}

    def __call__(self, function: Function) -> Function:
        """As a decorator it is the same as a `with` block around the function's body."""
        wrapper = as_module(function, lambda args, kwargs: (self.begin(), (args, kwargs)), None)
        return cast(Function, wrapper)

    def _enter(self, opened_in: FrameType) -> ModuleFrame:
        frame = self.begin()
        activation = context.Activation(frame)
        activation.enter(opened_in)
        self._entered[activation] = None
        return frame

    def _innermost(self) -> context.Activation:
        """The entry of this thread or task. Several may be inside one scope at once."""
        found = context.current_activation()
        while found is not None and found not in self._entered:
            found = found.outer
        return found or list(self._entered)[-1]

    def __enter__(self) -> Handle:
        return self._handle(self._enter(calling_frame()))

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        activation = self._innermost()
        del self._entered[activation]
        activation.exit()
        assert isinstance(activation.frame, ModuleFrame)
        if error is not None or not activation.frame.is_streaming:
            close(activation.frame, error)

    async def __aenter__(self) -> Handle:
        frame = self._enter(calling_frame())
        if (hub := frame.run.hub) is not None:
            try:
                await hub.wait_for_callbacks()
                hub.refuse_if_halted(frame)
            except BaseException as error:
                self.__exit__(type(error), error, None)
                raise
        return self._handle(frame)

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        frame = self._innermost().frame.module
        try:
            is_ending = not isinstance(error, GeneratorExit) if error else not frame.is_streaming
            if frame.run.hub is not None and is_ending:
                await frame.run.hub.complete(frame, ending_of(error))
        except BaseException as cancelled:
            self.__exit__(type(cancelled), cancelled, None)
            raise
        self.__exit__(kind, error, traceback)


def module(
    key: str,
    *,
    kind: str = "agent",
    title: str = "",
    task_id: object = None,
    module_key: str = "",
    summary: str = "",
    spec: Any = None,
    view: Any = None,
    declared: bool = True,
    source_hint: str = "",
    branch_key: str = "",
    observers: "Iterable[Observer] | None" = None,
) -> Scope[ModuleHandle]:
    """Opens a module, which becomes a call in the flow of the module around it.

    An exception marks it failed and propagates. Outside a run it works and records nothing.
    `observers` get the events of this module and all beneath it.
    """
    if observers is not None:
        observers = _observing.checked(observers)

    def prepare(frame: ModuleFrame) -> None:
        if task_id is not None:
            frame.task_id = text_of(task_id)
        frame.branch_key = text_of(branch_key)
        frame.ok_on_success = False
        _declaring.label(frame, title, summary, view)
        if observers:
            _observing.attach(frame, observers)

    def begin() -> ModuleFrame:
        declaration = _declaring.from_spec(spec) | _declaring.given(source_hint=source_hint)
        return begin_module(key, kind, module_key, prepare, declaration, declared=declared)

    return Scope(begin, handle_of)


def begin_module(
    key: str,
    kind: str,
    module_key: str,
    prepare: Callable[[ModuleFrame], None],
    declaration: dict[str, Any],
    blocks: "Callable[[], list[InputBlock]] | None" = None,
    *,
    declared: bool = True,
) -> ModuleFrame:
    """Starts a module inside the current frame, without making it current."""
    found = context.locate()
    is_stray = found is None
    if found is None:
        own_run = None
        if runtime.open_runs:
            own_run = roots.open_orphan_run()
        else:
            _warn_of_no_run()
        found = context.Parent(own_run or _unrecorded_root(), own_run=own_run)
    frame = _declaring.new_module(found.frame, key, kind, module_key=module_key, declared=declared)
    frame.may_be_body = declared and found.frame is frame.caller
    frame.own_run = found.own_run
    if is_stray and frame.run.config.observers:
        _observing.attach(frame, ())
    prepare(frame)
    listed = None
    if blocks is not None and frame.run.recording:
        with guard:
            listed = blocks()
    _declaring.declare(frame, declaration, listed)
    frame.start(found.take_branch(frame))
    if frame.run.hub is not None:
        frame.run.hub.refuse_if_halted(frame)
    return frame


def _warn_of_no_run() -> None:
    if runtime.config.enabled:
        warn_once(
            "obagent: a module was opened outside any run, so it was not recorded. "
            'Put the work inside `with observe.run(agent="...")`.'
        )


def _unrecorded_root() -> ModuleFrame:
    run = Run(runtime.config, None)
    run.root = ModuleFrame(run, None, "", "workflow")
    return run.root
