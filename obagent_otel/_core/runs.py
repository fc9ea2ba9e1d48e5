"""What all the frames of one run share."""

import weakref
from collections import deque
from collections.abc import Container
from typing import Any, Protocol

from obagent_otel._core.call_matching import CallMatcher
from obagent_otel._core.calls import Request, ToolCall
from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.histories import Histories
from obagent_otel._core.hubs import Hub
from obagent_otel._core.runtime import runtime
from obagent_otel._core.span_writers import SpanWriter
from obagent_otel._settings.table import SdkConfig
from obagent_semconv import attributes as oa
from obagent_semconv import otel
from obagent_semconv.text import storable


class Unfinished(Protocol):
    """Captured work whose end has not been reported yet."""

    def reap(self) -> None:
        """Ends it if its end can no longer be reported."""

    def unwind(self, halted_frames: Container[Any]) -> None:
        """Ends it as halted, if its frame is one of those that a halt was raised inside."""


def page_url(config: SdkConfig, run_id: str) -> str:
    return f"{config.console_url.rstrip('/')}/runs/{run_id}"


def qualify(run_key: str, local: str) -> str:
    """The full module key of a local name. One that already has the prefix stays as it is."""
    if not run_key or local.startswith(f"{run_key}."):
        return local
    return f"{run_key}.{local}"


class BaseRun:
    """`frames.Run` without its root. With no writer, frames open and end but nothing is sent."""

    # Set only if something observes the run, or a run around it.
    hub: Hub | None = None
    # False with `auto_collect=False`.
    collects = True
    # Set once other instrumentation has started a span in the run.
    matcher: CallMatcher | None = None

    def __init__(
        self, config: SdkConfig, writer: SpanWriter | None, project: str = "", agent: str = ""
    ) -> None:
        self.config = config
        self.writer = writer
        self.recording = writer is not None
        # Whether LangChain's callbacks are listened to.
        self.captures = self.recording
        # False for the placeholder run of a module that was opened outside any run.
        self.is_real = bool(agent)
        self.project = storable(project or config.project or "default")
        self.agent = storable(agent)
        self.key = f"{self.project}.{self.agent}" if agent else ""
        self.trace_id = ""
        self.run_id = ""
        self.model_name = ""
        self.self_contained = (
            config.tracer_provider is not None
            if config.self_contained is None
            else config.self_contained
        )
        # Written on every span.
        self.attributes: dict[str, Any] = {oa.PROJECT: self.project, oa.AGENT: self.agent}
        self.sent_structures: set[str] = set()
        self.unfinished: dict[Unfinished, None] = {}
        # The fan-out that a tool call joins, by its id, when one message asked for several.
        self.tool_fanouts: dict[str, FanoutGroup] = {}
        # The latest replies and tool calls in its flows, which `record_messages` must not repeat.
        self.recorded_ids: deque[str] = deque(maxlen=10_000)
        if self.recording:
            self.histories = Histories(config)
            _recorded.add(self)

    def qualify(self, local: str) -> str:
        return qualify(self.key, local)

    def fanout_for_finished(self, request: Request) -> FanoutGroup | None:
        """A call reported after its end joins no open call, except those requested with it."""
        was_requested = isinstance(request, ToolCall) and request.call_id in self.tool_fanouts
        return None if was_requested else FanoutGroup()

    def join_session(self, session_id: object) -> None:
        """The first session that a run is given wins."""
        if session_id not in (None, "") and otel.SESSION_ID not in self.attributes:
            self.attributes[otel.SESSION_ID] = str(session_id)


def _restart_numbering() -> None:
    """A forked child starts a new numbering, since its parent goes on with the old one."""
    for run in list(_recorded):
        run.histories = Histories(run.config)


_recorded: weakref.WeakSet[BaseRun] = weakref.WeakSet()
runtime.on_fork(_restart_numbering)
