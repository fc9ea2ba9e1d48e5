"""`with observe.run(...)`."""

import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from obagent_otel._core import context, endings
from obagent_otel._core import handoff as handoffs
from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.roots import ContinuedRoot, RootFrame, add_tokens
from obagent_otel._core.runs import page_url
from obagent_otel._core.values import text_of
from obagent_otel._guard import guard, warn_once
from obagent_otel._integrations import hooks
from obagent_otel.observe import _declaring, _observing
from obagent_otel.observe._handles import Observable
from obagent_otel.observe._scopes import Scope
from obagent_otel.observe._wrapping import follow_stream
from obagent_semconv import attributes as oa
from obagent_semconv import otel, read_attributes

if TYPE_CHECKING:
    from obagent_otel._observers.context import Observer
    from obagent_otel._observers.memory_stream import MemoryStream
    from obagent_otel._observers.policies import AlertPolicy

Response = TypeVar("Response")


class RunHandle(Observable):
    """An open run. Thread-safe."""

    def __init__(self, root: ModuleFrame) -> None:
        self._root = self._observed = root

    @property
    def run_id(self) -> str:
        return self._root.run.run_id

    @property
    def root_inst_id(self) -> str:
        return self._root.span_id

    @property
    def url(self) -> str:
        """The run's page on the console."""
        return page_url(self._root.run.config, self.run_id)

    def account(self, din: int, dout: int) -> None:
        """Adds input and output tokens that were spent outside any recorded model call."""
        if not self._has_ended("account"):
            add_tokens(self._root, din, dout)

    def keep_open(self, response: Response) -> Response:
        """Lets the run outlast its `with` block, until this streaming response or generator ends.

        Write `return run.keep_open(response)`. A decorated handler needs no such call.
        """
        kept = follow_stream(self._root, response, None)
        hub = self._root.run.hub
        if kept is None and not (hub and hub.halting()):
            warn_once(
                f"obagent: keep_open found no stream in a {type(response).__name__}, so the run "
                "ends with its block. Pass it the generator that the response is made from."
            )
        return response if kept is None else cast(Response, kept)

    def finish(
        self,
        *,
        status: str | None = None,
        final_output: Any = None,
        error: object = None,
        ok: bool | None = None,
        close: bool = False,
    ) -> None:
        """Sets the run's result. It may be called early and again; what a call leaves out stays.

        The run ends when its block does, where an exception still overrides `status`, or at once
        with `close=True`.
        """
        root = self._root
        assert isinstance(root, RootFrame)
        if self._has_ended("finish"):
            return
        if status is not None and status not in endings.STATUSES:
            warn_once(
                f"obagent: {status!r} is not a run's status, so it is recorded as failed. "
                f"Use one of {', '.join(endings.STATUSES)}."
            )
            status = endings.FAILED
        root.stated_status = status or root.stated_status
        if final_output is not None:
            _declaring.set_output(root, final_output)
        elif error and not root.has_output:
            root.set_output({"error": text_of(error)})
        if error and ok is None:
            root.ok = root.ok_stated = False
        root.state_ok(ok)
        if error and root.run.recording:
            with guard:
                message = root.attrs.redact_text(otel.EXCEPTION_MESSAGE, text_of(error))
                root.status_message = message or ""
        if close:
            root.end()


def run(
    agent: str,
    *,
    objective: str = "",
    project: str = "",
    project_name: str = "",
    model_name: str = "",
    payload: Any = None,
    spec: Any = None,
    tags: Iterable[str] | Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    handoff: Any = None,
    round_anchor: str = "",
    auto_collect: bool = True,
    pattern: str = "",
    parent_run_id: str | None = None,
    parent_inst_id: str | None = None,
    session_id: object = None,
    user_id: object = None,
    observers: "Iterable[Observer] | None" = None,
    assembly: "Iterable[AlertPolicy] | None" = None,
    stream: "MemoryStream | None" = None,
    dependencies: Mapping[Any, Any] | None = None,
    variables: Mapping[Any, Any] | None = None,
) -> Scope[RunHandle]:
    """Opens a run, whose root is a workflow module. Leaving it never waits for the network.

    With `auto_collect=False`, LangChain's calls are not recorded. If an observer halts the run,
    leaving it raises `Halted`. Given the headers of another process's `handoff()`, it continues
    that run as one of its modules.
    """
    options = None
    if observers or assembly or dependencies or variables or stream is not None:
        options = _observing.options(observers, assembly, stream, dependencies, variables)
    if not (isinstance(agent, str) and agent.strip()):
        warn_once('obagent: a run needs the name of its agent. Write observe.run(agent="support").')
        agent = "unnamed"

    def begin() -> ModuleFrame:
        where = agent, text_of(project or ""), context.current_frame()
        continued = None if handoff is None else handoffs.read(handoff)
        root = RootFrame(*where) if continued is None else ContinuedRoot(*where, continued)
        state = root.run
        root.has_boundary = True
        is_observed = bool(
            options or state.config.observers or (root.parent and root.parent.run.hub)
        )
        state.collects = auto_collect
        state.captures = auto_collect and (state.recording or is_observed)
        state.model_name = text_of(model_name or "")
        if state.recording:
            with guard:
                state.join_session(session_id)
                if user_id not in (None, ""):
                    state.attributes[otel.USER_ID] = text_of(user_id)
                _label(root, metadata, tags)
                if root.parent is not None:
                    for name in (otel.SESSION_ID, otel.USER_ID):
                        if name in root.parent.run.attributes:
                            state.attributes.setdefault(name, root.parent.run.attributes[name])
                _link(root, round_anchor, parent_run_id, parent_inst_id)
                named = tags if isinstance(tags, Mapping) else None
                inputs = _declaring.given(objective=objective, payload=payload, tags=named)
                if slots := [{"key": k, "name": k.title(), "value": v} for k, v in inputs.items()]:
                    root.set_slots(slots)
                root.display = _declaring.given(project_name=project_name, pattern=pattern)
        _declaring.declare(root, _declaring.from_spec(spec))
        if state.captures:
            hooks.install()
            # The first run of a process has just imported LangChain, which must not count as its
            # time.
            root.start_ns = time.time_ns()
        root.start()
        if is_observed:
            _observing.hub_for(root, options, text_of(objective or "")).started(root)
        return root

    return Scope(begin, _handle_of)


def _label(root: RootFrame, metadata: Any, tags: Any) -> None:
    if not isinstance(metadata, Mapping | None):
        warn_once(f"obagent: metadata= takes a dict, so a {type(metadata).__name__} was ignored.")
        metadata = None
    if isinstance(tags, Mapping):
        metadata, tags = {**tags, **(metadata or {})}, None
    if metadata or tags is not None:
        is_several = isinstance(tags, Iterable) and not isinstance(tags, str)
        root.label(metadata or {}, tags if is_several else [tags])


def _link(root: RootFrame, round_anchor: object, run_id: object, inst_id: object) -> None:
    given = {oa.ROUND_ANCHOR: round_anchor, oa.PARENT_RUN_ID: run_id, oa.PARENT_INST_ID: inst_id}
    values, problems = read_attributes({name: text_of(v) for name, v in given.items() if v})
    root.attrs.values.update(values)
    for problem in problems:
        warn_once(
            f"obagent: {problem.attribute.removeprefix('obagent.')} {problem.message}, so it was "
            "ignored. Take it from the other run's handle."
        )


def _handle_of(root: ModuleFrame) -> RunHandle:
    assert isinstance(root, RootFrame)
    if root.run_handle is None:
        root.run_handle = RunHandle(root)
    handle: RunHandle = root.run_handle
    return handle


def current_run() -> RunHandle | None:
    frame = context.current_frame()
    return _handle_of(frame.run.root) if frame is not None and frame.run.is_real else None


def handoff() -> dict[str, str]:
    """Headers that let another service or a task continue this run: see `run(handoff=)`.

    They are empty where no run is being recorded.
    """
    frame = context.current_frame()
    if frame is None or not frame.run.recording:
        return {}
    return {handoffs.HEADER: handoffs.header_for(frame)}
