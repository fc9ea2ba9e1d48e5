"""What an adapter uses: `find_parent` says where a call belongs, and `Call` takes it from there.

if parent := find_parent():
    call = Call(parent, ToolCall("search", {"query": "tea"}))
    call.start()                # observers see it, and a halt is raised here
    with call.in_force():
        ...
    call.end(ToolOutput(hits))  # or call.end(error=error)
"""

import weakref
from contextvars import ContextVar
from typing import Protocol, runtime_checkable

from obagent_otel._core import context, endings, roots, stubs
from obagent_otel._core.call_frames import CallFrame, frame_for
from obagent_otel._core.calls import Request, Result, ToolCall
from obagent_otel._core.context import Activation, FrameworkRun, Parent
from obagent_otel._core.endings import Ending
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.hubs import CallMode, ObservedCall, run_unsuspended
from obagent_otel._core.runtime import runtime
from obagent_otel._guard import guard

# Weak, or a long-lived context would keep the messages of its last call.
_latest: ContextVar["weakref.ref[Call] | None"] = ContextVar("obagent_otel.call", default=None)


def current_call() -> "Call | None":
    """The call that the running code is carrying out, which another source may report too."""
    call = latest() if (latest := _latest.get()) else None
    return call if call is not None and call.is_running else None


def find_parent(within: FrameworkRun | None = None, *, is_outermost: bool = True) -> Parent | None:
    """The frame around the running code. Work outside any run may get a run of its own.

    That happens with `record_orphans`, and for the observers given to `configure`. The caller must
    then end the parent's `own_run`, as `Call` does.
    """
    if (parent := context.locate(within)) is not None:
        return parent
    is_guarded = False
    if runtime.config.observers:
        from obagent_otel._observers.dispatch import in_callback

        is_guarded = in_callback.get() is None
    root = roots.open_orphan_run() if runtime.open_runs and (is_guarded or is_outermost) else None
    if is_guarded:
        from obagent_otel._observers.hub import hub_for

        root = root or roots.RootFrame(roots.ORPHANS_AGENT, "", None, is_recorded=False)
        root.is_quiet = True
        hub_for(root)
    return None if root is None else Parent(root, own_run=root)


@runtime_checkable
class AdoptedTool(Protocol):
    def claim_function(self, name: str) -> bool:
        """Whether a tool of this name that starts inside it is the same call."""


class Call:
    """Takes one model call, tool call or retrieval to the observers and to the recording.

    `start` and `end`, or `astart` and `aend`, do everything. An adapter that gets its information
    in another order uses their steps. Only a halt is ever raised, and only by the `announce` steps.
    With `is_recorded=False` observers still see the call, and there is no `frame`.

    An adapter that asks `stubs.active` for the result passes `is_stubbable`. During a replay, any
    other call raises `Refused`. One that uses `run.matcher` itself passes `is_matched`.
    """

    # True until it ends, or its reply begins to stream and the program has control again.
    is_running = True
    # Whether the function of a tool call has started.
    has_function_started = False
    # Whether other instrumentation has already reported it.
    _is_duplicate = False

    def __init__(
        self,
        parent: Parent,
        request: Request,
        *,
        is_recorded: bool = True,
        is_stubbable: bool = False,
        is_matched: bool = False,
    ) -> None:
        self.parent = parent
        self.request = request
        self._collect_result = None
        if stubs.active is not None:
            self._collect_result = stubs.result_collector()
            stubs.notify(lambda: self.request, is_stubbable=is_stubbable)
        self.frame: CallFrame | None = None
        self._is_recorded = is_recorded
        self._observed: ObservedCall | None = None
        _latest.set(weakref.ref(self))
        if parent.frame.run.matcher and isinstance(request, ToolCall) and not is_matched:
            self._match(request)

    def _match(self, request: ToolCall) -> None:
        """Another framework may run this tool as one of its own, and report it too."""
        matcher, within = self.parent.frame.run.matcher, self.parent.within
        assert matcher is not None
        if isinstance(within, AdoptedTool) and within.claim_function(request.name):
            self._is_duplicate, self._is_recorded = True, False
        else:
            matcher.note(request, None, "adapter")
            matcher.take_requested(request)

    def start(self) -> None:
        """Observers come first, so a call that they stop leaves no span."""
        run_unsuspended(self.astart(CallMode.BLOCK))

    def end(self, result: Result | None = None, error: BaseException | None = None) -> None:
        """A call that failed may have a result too, such as the part of a reply that came."""
        run_unsuspended(self.aend(result, error, CallMode.BLOCK))

    async def astart(self, mode: CallMode = CallMode.AWAIT) -> None:
        if self.parent.frame.run.hub is not None:
            await self.announce_start(mode)
        self.record_start()

    async def aend(
        self,
        result: Result | None = None,
        error: BaseException | None = None,
        mode: CallMode = CallMode.AWAIT,
    ) -> None:
        ending = endings.ending_of(error)
        self.record_end(result, ending)
        if self._observed is not None or self.parent.own_run is not None:
            await self.announce_end(result, ending, mode)

    def abandon(self, ending: Ending = endings.ABANDONED) -> None:
        """For a call whose end will never be reported. Observers get no further event."""
        self.record_end(None, ending)
        self._end_own_run(ending)

    def activate(self) -> Activation:
        """A context manager. What runs inside it is recorded inside this call."""
        return Activation(self.frame or self.parent.frame)

    def saw_chunk(self) -> None:
        self.is_running = False
        if self.frame is not None:
            self.frame.saw_chunk()

    def update(self, request: Request) -> None:
        """Takes the request again, now that more of it is known. It is not announced again."""
        self.request = request
        if self._observed is not None:
            self._observed.update(request)
        if self.frame is not None and self.frame.run.recording:
            with guard:
                self.frame.set_request(request)
                self.frame.touch()

    async def announce_start(self, mode: CallMode) -> None:
        """Raises if the call must not be made."""
        if (hub := self.parent.frame.run.hub) is None or self._is_duplicate:
            return
        self._observed = observed = hub.observe_call(self.parent.frame, self.request)
        try:
            if observed is not None:
                await observed.started(mode)
        except BaseException as error:
            self.is_running = False
            self._end_own_run(endings.ending_of(error))
            raise

    def record_start(self, fanout: FanoutGroup | None = None, *, start_ns: int = 0) -> None:
        if not self._is_recorded:
            return
        with guard:
            frame = frame_for(self.parent.frame, self.request)
            frame.start_ns = start_ns or frame.start_ns
            if frame.run.recording:
                with guard:
                    frame.set_request(self.request)
            self.frame = frame
            frame.start(fanout or self.parent.take_branch(frame))

    def record_end(self, result: Result | None, ending: Ending = endings.RETURNED) -> None:
        self.is_running = False
        if self._collect_result is not None:
            with guard:
                self._collect_result(self.request, result, ending.error)
        if (frame := self.frame) is None:
            return
        if result is not None and frame.run.recording:
            with guard:
                frame.set_result(result)
        frame.end(ending)

    async def announce_end(self, result: Result | None, ending: Ending, mode: CallMode) -> None:
        try:
            if self._observed is not None:
                await self._observed.ended(result, ending, mode)
        finally:
            # A run that was opened for the call lasts until its result has been announced.
            self._end_own_run(ending)

    def _end_own_run(self, ending: Ending) -> None:
        if self.parent.own_run is not None:
            self.parent.own_run.end(ending)
