"""Runs a program again, with its model and tool calls answered from a recording."""

import difflib
import json
import os
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

from obagent_otel._compat.connections import watch_connections
from obagent_otel._core import context
from obagent_otel._core.calls import Request
from obagent_otel._core.frames import Frame, ModuleFrame
from obagent_otel._core.messages import restore_messages
from obagent_otel._core.stubs import Recorded, Refused, use_stub
from obagent_otel._integrations.langchain.stubbing import stubbed_by
from obagent_otel._plural import counted
from obagent_otel.testing._capture import Capture, capture
from obagent_otel.testing._recording import (
    RecordedCall,
    Recording,
    ReplayError,
    calls_in,
    described,
    read_recording,
)
from obagent_otel.testing._tree import Module

# A client refuses to be built without its key, though a replay never uses it.
_KEYS = ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GOOGLE", "GROQ", "MISTRAL", "DEEPSEEK", "XAI")
_MAX_DIFF_LINES = 80
_MAX_LINE_CHARS = 400
_TO_GO_LIVE = "To let it run for real, name it or its module in live=."


class Replay(Capture):
    """What is being recorded now, beside `recorded`, the root module of the run in the file."""

    def __init__(self, now: Capture, recorded: Module) -> None:
        super().__init__(now._sink)
        self.recorded = recorded

    @property
    def slots(self) -> dict[str, Any]:
        """The run's input, or else that of its first module with any, in LangChain's messages."""
        found: dict[str, Any] = next((one.slots for one in self.recorded.walk() if one.slots), {})
        return {key: restore_messages(value) for key, value in found.items()}


@contextmanager
def replay(
    file: str | os.PathLike[str],
    *,
    live: Iterable[str] = (),
    ignore: Iterable[str] = (),
    network: bool = False,
    run_id: str = "",
) -> Iterator[Replay]:
    """Answers the model and tool calls made inside it from a run saved by `obagent export --run`.

    Leaving it raises `ReplayError` for the first call that differed, or if one was never made.
    The modules and tools named in `live` run for real. Text that matches a pattern in `ignore`,
    such as a date, may differ. Other code may open connections only with `network=True`.
    """
    recording = read_recording(Path(file), run_id)
    player = _Player(recording, _listed(live), _listed(ignore))
    with ExitStack() as stack:
        stack.enter_context(use_stub(player))
        stack.enter_context(stubbed_by(player))
        if not network:
            stack.enter_context(watch_connections(player.connect))
        if not player.live:
            absent = (name for key in _KEYS if (name := f"{key}_API_KEY") not in os.environ)
            stack.enter_context(mock.patch.dict(os.environ, dict.fromkeys(absent, "replay")))
        now = stack.enter_context(capture())
        try:
            yield Replay(now, recording.runs[0])
        except BaseException as error:
            if player.fault is None or isinstance(error, KeyboardInterrupt):
                raise
            # Replaces whatever the program raised on being stopped, and keeps its traceback.
            raise ReplayError(player.fault).with_traceback(error.__traceback__) from None
    if fault := player.fault or player.left_over(now):
        raise ReplayError(fault)


class _Player:
    """Calls are found by what they ask, since parallel work keeps no order."""

    def __init__(self, recording: Recording, live: list[str], ignore: list[str]) -> None:
        self.live = live
        self.fault: str | None = None
        self._recording = recording
        self._ignored = list(map(re.compile, ignore))
        self._lock = threading.Lock()
        self._answered: set[str] = set()
        self._met_live: set[str] = set()
        self._waiting: dict[str, list[RecordedCall]] = defaultdict(list)
        for call in recording.calls:
            if not self._is_live([call.name, *call.module_keys]):
                self._waiting[self._text(call.request)].append(call)

    def answer(self, request: Request) -> Recorded | None:
        kind, name, asked = described(request)
        module = _module()
        with self._lock:
            if self.fault:
                raise Refused(self.fault)
            if self._is_live([name, *_names_around()]):
                return None
            if not (same := self._waiting.get(self._text(asked))):
                self._refuse(self._difference(kind, name, asked, module))
            # Branches may make the same request, and have recorded different answers.
            call = max(same, key=lambda one: _likeness(one.module, module))
            if call.flaw:
                self._refuse(
                    f"{_call(kind, name, module)} cannot be replayed: {call.flaw}. {_TO_GO_LIVE}"
                )
            same.remove(call)
            self._answered.add(call.span_id)
        return call.outcome

    def on_call(self, request: Callable[[], Request], *, is_stubbable: bool) -> None:
        if not is_stubbable:
            kind, name, _asked = described(request())
            if not self._is_live([name, *_names_around()]):
                self._refuse(
                    f"{_call(kind, name, _module())} cannot be replayed: only LangChain's chat "
                    f"models, tools and retrievers, and @observe.tool, can. {_TO_GO_LIVE}"
                )

    def connect(self, address: str) -> None:
        if not self._is_live(_names_around()):
            self._refuse(
                f"The code {_where(_module())} tried to connect to {address}, in a call that the "
                "recording cannot answer. Make it a tool, name its module in live=, or pass "
                "network=True."
            )

    def left_over(self, now: Capture) -> str | None:
        if unknown := [name for name in self.live if name not in self._met_live]:
            return f"live= names {unknown[0]!r}, which is no module or tool of this run."
        # Calls inside a tool are skipped when the tool itself is answered.
        left = [one for one in self._unused() if not (one.flaw or one.within & self._answered)]
        if left:
            # Calls that the program reports with `record_messages` never reach the stub.
            made = calls_in(now.runs, {span.span_id: span for span in now.spans})
            counts = Counter(self._text(one.request) for one in self._recording.calls)
            counts.subtract(self._text(one.request) for one in made)
            left = [one for one in left if counts[self._text(one.request)] > 0]
        if not left:
            return None
        first = left[0]
        return (
            f"The code never made {counted(len(left), 'recorded call')}. The first is the "
            f"{first.kind} call {first.name} in {first.module.module_key}:\n"
            + _shortened(self._lines(first.request))
        )

    def _unused(self) -> list[RecordedCall]:
        waiting = {call for calls in self._waiting.values() for call in calls}
        return [call for call in self._recording.calls if call in waiting]

    def _is_live(self, names: list[str]) -> bool:
        met = {one for one in self.live for name in names if f".{name}".endswith(f".{one}")}
        self._met_live |= met
        return bool(met)

    def _refuse(self, fault: str) -> NoReturn:
        self.fault = self.fault or fault
        raise Refused(self.fault)

    def _difference(self, kind: str, name: str, asked: Any, module: ModuleFrame | None) -> str:
        now = self._lines(asked)
        unused = [
            one for one in self._unused() if one.kind == kind and not one.within & self._answered
        ]
        if not unused:
            return f"{_call(kind, name, module)} is not in the recording:\n{_shortened(now)}"

        def nearness(call: RecordedCall) -> tuple[Any, ...]:
            shared = difflib.SequenceMatcher(None, self._lines(call.request), now).quick_ratio()
            return _likeness(call.module, module)[0], call.name == name, shared

        nearest = max(unused, key=nearness)
        was = f"recorded in {nearest.module.module_key}"
        diff = difflib.unified_diff(self._lines(nearest.request), now, was, "now", lineterm="")
        altered = "\nSome of the recording is masked or cut." * self._recording.is_altered
        return (
            f"{_call(kind, name, module)} differs from the recording:\n{_shortened(diff)}{altered}"
        )

    def _text(self, request: Any, indent: int | None = None) -> str:
        return json.dumps(self._blanked(request), ensure_ascii=False, sort_keys=True, indent=indent)

    def _lines(self, request: Any) -> list[str]:
        """A long prompt is compared line by line."""
        return self._text(request, 1).replace("\\n", "\\n\n").split("\n")

    def _blanked(self, value: Any) -> Any:
        if not self._ignored or not isinstance(value, str | list | dict):
            return value
        if isinstance(value, dict):
            return {key: self._blanked(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._blanked, value))
        for pattern in self._ignored:
            value = pattern.sub("…", value)
        return value


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _module() -> ModuleFrame | None:
    frame = context.current_frame()
    return None if frame is None else frame.module


def _names_around() -> list[str]:
    """The keys of the modules, and the names of the tools, that the running code is inside."""
    names, frame = [], context.current_frame()
    while frame is not None:
        names.append(_name(frame))
        frame = frame.parent
    return names


def _name(frame: Frame) -> str:
    return frame.module_key if isinstance(frame, ModuleFrame) else frame.name.partition(" ")[2]


def _likeness(recorded: Module, now: ModuleFrame | None) -> tuple[bool, bool]:
    if now is None:
        return False, False
    return recorded.module_key == now.module_key, recorded.branch_key == now.branch_key


def _where(module: ModuleFrame | None) -> str:
    return "outside any run" if module is None else f"in {module.module_key}"


def _call(kind: str, name: str, module: ModuleFrame | None) -> str:
    return f"The {kind} call {name}".rstrip() + f" {_where(module)}"


def _shortened(lines: Iterable[str]) -> str:
    every = [line[:_MAX_LINE_CHARS] + "…" * (len(line) > _MAX_LINE_CHARS) for line in lines]
    more = len(every) - _MAX_DIFF_LINES
    return "\n".join([*every[:_MAX_DIFF_LINES], *[f"… and {more:,} more lines"] * (more > 0)])
