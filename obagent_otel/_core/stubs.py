"""Lets a stub answer calls in place of the models and tools, for a replay or a trial."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Protocol, TypeAlias, get_type_hints

from obagent_otel._core.calls import Request, ToolCall, ToolOutput
from obagent_otel._core.messages import json_value, restore_messages
from obagent_otel._core.values import subclasses_of

# How a call ended, in JSON values: a `result` and perhaps `ok`, or an `error` with its `type` and
# `message`.
Recorded: TypeAlias = Mapping[str, Any]


class Refused(BaseException):
    """Stops a call that must not be made. Frameworks retry or swallow any `Exception`."""


class Stub(Protocol):
    """Each method may raise `Refused`."""

    def answer(self, request: Request) -> Recorded | None:
        """What the call gives, or None if it is to be made for real."""

    def on_call(self, request: Callable[[], Request], *, is_stubbable: bool) -> None:
        """Called as a call starts. `request` is a function, since more of it may be known later.

        `answer` is never called for a call that is not stubbable.
        """


# Process-wide, so that a tool does not run even on a thread that has lost its context.
active: Stub | None = None
_finished: ContextVar[list[Recorded] | None] = ContextVar("obagent_otel.finished", default=None)


@contextmanager
def use_stub(stub: Stub) -> Iterator[None]:
    global active
    if active is not None:
        raise RuntimeError(
            "A replay, or a trial that stubs tools, is already running in this process. "
            "Run one at a time."
        )
    active = stub
    try:
        yield
    finally:
        active = None


def notify(request: Callable[[], Request], *, is_stubbable: bool = False) -> None:
    if active is not None:
        active.on_call(request, is_stubbable=is_stubbable)


@contextmanager
def finished_tools() -> Iterator[list[Recorded]]:
    """While a stub is active, collects this context's tool calls in their recorded form."""
    calls: list[Recorded] = []
    token = _finished.set(calls)
    try:
        yield calls
    finally:
        _finished.reset(token)


def result_collector() -> Callable[[Request, object, BaseException | None], None]:
    """A function to call with a call's result or error, from any context."""
    calls = _finished.get()

    def collect(request: Request, result: object, error: BaseException | None) -> None:
        if calls is None or not isinstance(request, ToolCall):
            return
        call = {"name": request.name, "arguments": json_value(request.arguments)}
        if isinstance(result, ToolOutput):
            call["result"] = json_value(result.value)
        elif error is not None:
            call["error"] = {"type": type(error).__name__, "message": str(error)}
        calls.append(call)

    return collect


def result_of(recorded: Recorded, function: Callable[..., Any] | None = None) -> Any:
    """The result as the type that `function` says it returns. A recorded error is raised."""
    if error := recorded.get("error"):
        raise _error(str(error.get("type")), str(error.get("message")))
    result = restore_messages(recorded.get("result"))
    with suppress(Exception):
        from pydantic import TypeAdapter

        built = TypeAdapter(get_type_hints(function)["return"]).validate_python(result)
        # Validation also turns 1 into 1.0, and drops the keys that a TypedDict does not name.
        if built != result or type(built) not in (type(result), float):
            return built if json_value(built) == recorded["result"] else result
    return result


def _error(name: str, message: str) -> Exception:
    """An error of the recorded class, if that is loaded, so that `except` clauses still match."""
    if name == "KeyError" and len(message) > 1 and message[0] == message[-1] == "'":
        return KeyError(message[1:-1])
    # Only the name was recorded, and several libraries may have one such as NotFoundError.
    same_name = {one: None for one in subclasses_of(Exception) if one.__qualname__ == name}
    loaded = tuple(one for one in reversed(same_name) if one.__module__ != __name__)
    members = {"__str__": lambda self: message, "__qualname__": name, "__module__": __name__}
    choices: list[tuple[type, ...]] = [loaded, loaded[-1:], (Exception,)]
    for bases in filter(None, choices):
        with suppress(TypeError, ValueError):
            kind = type(name.rpartition(".")[2], bases, members)
            # No constructor runs, since its arguments are not known.
            error: Exception = kind.__new__(kind)  # type: ignore[call-overload]
            error.args = (message,) * bool(message)
            return error
    return Exception(message)
