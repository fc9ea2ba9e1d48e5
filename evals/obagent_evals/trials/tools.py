"""Collects a trial's tool calls for scorers, and answers them from recordings."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, Final, NoReturn

from obagent_evals.datasets.examples import Example
from obagent_otel._core.calls import Request, ToolCall
from obagent_otel._core.messages import json_value
from obagent_otel._core.stubs import Recorded, Refused, use_stub

_ARGUMENT_CHARS: Final = 120


class NotRecorded(Exception):
    """A tool call had no recording, and so the attempt could not go on."""


class _AttemptCalls:
    """One attempt's calls. `recorded` are those that its example has."""

    def __init__(self, recorded: list[Example]) -> None:
        self.recorded, self.used = recorded, set[int]()
        # With a copy of the arguments at the call's start, if they were known by then.
        self.made: list[tuple[Callable[[], Any], Any]] = []
        self.refusal: NotRecorded | None = None


_attempt_calls: ContextVar[_AttemptCalls | None] = ContextVar("obagent_evals.served", default=None)
_is_scoring: ContextVar[bool] = ContextVar("obagent_evals.is_scoring", default=False)


class Tools:
    """`orphan_calls` has the calls that were refused on a thread which belongs to no attempt."""

    def __init__(self, *, are_recorded: bool) -> None:
        self._are_recorded = are_recorded
        self._lock = threading.Lock()
        self.orphan_calls: list[str] = []

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(use_stub(self))
            if self._are_recorded:
                from obagent_otel._integrations.langchain.stubbing import stubbed_by

                stack.enter_context(stubbed_by(self, only_tools=True))
            yield

    @contextmanager
    def in_attempt(self, example: Example) -> Iterator[list[dict[str, Any]]]:
        """Gives a list that will hold the calls made inside it, each with `name` and `args`."""
        calls: list[dict[str, Any]] = []
        token = _attempt_calls.set(attempt := _AttemptCalls(example.get("tool_calls", [])))
        try:
            yield calls
        finally:
            _attempt_calls.reset(token)
        for request, arguments in attempt.made:
            call = request()
            arguments = json_value(call.arguments) if arguments is None else arguments
            calls.append({"name": call.name, "args": arguments})

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """Inside it, a scorer's own tools run for real."""
        token = _is_scoring.set(True)
        try:
            yield
        finally:
            _is_scoring.reset(token)

    def refusal(self) -> NotRecorded | None:
        return attempt.refusal if (attempt := _attempt_calls.get()) else None

    def answer(self, request: Request) -> Recorded | None:
        if not self._is_stubbed(request):
            return None
        assert isinstance(request, ToolCall)
        if (attempt := _attempt_calls.get()) is None:
            self._refuse(request, "was called on a thread that has lost the trial's context")
        asked = _identity(request.name, json_value(request.arguments))
        with self._lock:
            same = [
                number
                for number, call in enumerate(attempt.recorded)
                if _identity(call["name"], call.get("arguments")) == asked
            ]
            # A call that is repeated more often than it was recorded gets the last result.
            number = next((one for one in same if one not in attempt.used), max(same, default=-1))
            attempt.used.add(number)
        call = attempt.recorded[number] if same else {}
        if flaw := call.get("flaw"):
            self._refuse(request, f"has a recording that is {flaw}")
        if not call.keys() & {"result", "error"}:
            self._refuse(request, "has no recording")
        return call

    def on_call(self, request: Callable[[], Request], *, is_stubbable: bool) -> None:
        if not isinstance(call := request(), ToolCall):
            return
        if attempt := _attempt_calls.get():
            attempt.made.append((request, json_value(call.arguments)))
        if self._is_stubbed(call) and not is_stubbable:
            self._refuse(
                call, "is neither LangChain's nor an @observe.tool, and cannot be answered"
            )

    def _is_stubbed(self, request: Request) -> bool:
        return self._are_recorded and isinstance(request, ToolCall) and not _is_scoring.get()

    def _refuse(self, request: ToolCall, why: str) -> NoReturn:
        arguments = json.dumps(json_value(request.arguments), ensure_ascii=False)
        message = f"the tool call {request.name} {why}: {arguments[:_ARGUMENT_CHARS]}"
        if attempt := _attempt_calls.get():
            attempt.refusal = attempt.refusal or NotRecorded(message)
        else:
            self.orphan_calls.append(message)
        raise Refused(message)


def recorded_calls(example: Example) -> list[dict[str, Any]] | None:
    """Those of the side that is not run again, as a scorer takes them. None if they are unknown."""
    calls = example.get("baseline_calls", example.get("tool_calls"))
    return (
        None if calls is None else [{"name": c["name"], "args": c.get("arguments")} for c in calls]
    )


def _identity(name: str, arguments: Any) -> str:
    return json.dumps([name, arguments], sort_keys=True)
