"""What happens in a run, as typed events."""

import dataclasses
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self, dataclass_transform

import orjson

from obagent_otel._compat.ag2 import refuse_from_ag2
from obagent_otel._core.endings import describe
from obagent_otel._core.runtime import runtime
from obagent_otel._core.values import Copier, dumps
from obagent_otel._observers.conditions import Condition, FieldOf, Filter, as_condition
from obagent_semconv import json_text
from obagent_semconv.text import well_formed


def json_of(value: Any) -> str:
    """Any value as JSON text, with non-ASCII characters and slashes as they are."""
    # Whole, where the recorded form is cut: a guard must see all that the tool will get.
    with suppress(TypeError):
        return orjson.dumps(value, default=Copier().copy).decode()
    # What orjson refuses and a model can still write: a huge integer, a lone surrogate, depth.
    with suppress(TypeError, ValueError, RecursionError):
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=Copier().copy)
        return well_formed(text)
    return dumps(Copier().copy(value)).decode()


class _Field:
    """On the class it builds a filter. An event's own value hides it."""

    def __init__(self, declared: "dataclasses.Field[Any]") -> None:
        self._declared = declared

    def __get__(self, event: object, kind: type) -> Any:
        if "__dataclass_fields__" not in vars(kind):
            # A subclass declares the field again, and `dataclass` is asking for its default.
            return self._declared.default
        return FieldOf(kind, self._declared.name)


class _Derived(property):
    """A property that builds a filter on the class, as a field does."""

    def __get__(self, event: object, kind: type | None = None) -> Any:
        assert self.fget is not None and kind is not None
        return FieldOf(kind, self.fget.__name__) if event is None else self.fget(event)


@dataclass_transform(field_specifiers=(field,))
class _EventType(type):
    """Makes each event class a dataclass, and a filter."""

    def __init__(cls, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for each in dataclasses.fields(dataclass(cls)):  # type: ignore[arg-type]
            setattr(cls, each.name, _Field(each))

    def __or__(cls, other: Any) -> Any:
        if isinstance(other, _EventType | Condition):
            return as_condition(cls) | other
        return super().__or__(other)

    def __and__(cls, other: Filter) -> Condition:
        return as_condition(cls) & other

    def __invert__(cls) -> Condition:
        return ~as_condition(cls)


class BaseEvent(metaclass=_EventType):
    """Subclass it, with annotated fields, for an event of your own.

    The run, and the module instance that the event happened in, are filled in when it is sent.
    """

    run_id: str = field(default="", kw_only=True, repr=False, compare=False)
    module_key: str = field(default="", kw_only=True, repr=False, compare=False)
    inst_id: str = field(default="", kw_only=True, repr=False, compare=False)
    created_at: float = field(default_factory=time.time, kw_only=True, repr=False, compare=False)

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return dataclasses.replace(self, **changes)


@dataclass(frozen=True)
class Usage:
    """None is unknown, which is not 0. Cached and thinking tokens are within the other counts."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    thinking_tokens: int | None = None

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Usage(*(a if b is None else b + (a or 0) for a, b in pairs))


@dataclass
class TextInput:
    content: str


class ToolResult:
    """What a tool gave. `content` is the value itself, and `str()` gives it as text."""

    def __init__(self, content: Any = "") -> None:
        self.content = content

    @property
    def parts(self) -> tuple[TextInput]:
        return (TextInput(str(self)),)

    def __str__(self) -> str:
        # Never a subclass: `str()` would run its `__init__` again, on the program's own object.
        content = self.content
        return str.__str__(content) if isinstance(content, str) else json_of(content)

    def __repr__(self) -> str:
        return f"ToolResult({self.content!r})"

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other if isinstance(other, ToolResult) else ToolResult(other))


class ToolCallEvent(BaseEvent):
    """A tool is about to run. `arguments` is JSON text."""

    name: str
    arguments: str = "{}"
    id: str = field(default_factory=lambda: f"call_{runtime.new_id(12)}")
    # Set if `arguments` is empty because the framework did not report them.
    _lacks_arguments = False

    def __post_init__(self) -> None:
        given: object = self.arguments
        self.arguments = given if isinstance(given, str) else json_of(given)

    @property
    def serialized_arguments(self) -> Any:
        """The arguments as Python values."""
        return json_text.loads(self.arguments)


class ToolResultEvent(BaseEvent):
    """A tool has run. `parent_id` is the id of its call, and `result` a `ToolResult`."""

    parent_id: str
    name: str = ""
    result: Any = ""

    def __setattr__(self, name: str, value: Any) -> None:
        is_bare = name == "result" and not isinstance(value, ToolResult)
        super().__setattr__(name, ToolResult(value) if is_bare else value)

    @_Derived
    def content(self) -> str:
        return str(self.result)

    @classmethod
    def from_call(cls, call: ToolCallEvent, result: Any) -> Self:
        return cls(call.id, call.name, result)


class ToolErrorEvent(ToolResultEvent):
    """A tool has failed. It is a `ToolResultEvent` too, whose result is the error's text."""

    error: BaseException | None = None

    @classmethod
    def from_call(cls, call: ToolCallEvent, error: BaseException) -> Self:
        return cls(call.id, call.name, describe(error), error)


class ToolCalls(list[ToolCallEvent]):
    @property
    def calls(self) -> list[ToolCallEvent]:
        return self


class ModelRequest(BaseEvent):
    """A model is about to be called.

    `messages` is all that it will get, as LangChain messages, and `parts` the text of the user's.
    """

    parts: list[TextInput] = field(default_factory=list)
    messages: list[Any] = field(default_factory=list, repr=False)
    model: str = ""

    @_Derived
    def content(self) -> str:
        return "\n".join(part.content for part in self.parts)


class ModelResponse(BaseEvent):
    """A model has answered. For a streamed call it comes once, at the end."""

    content: str = ""
    tool_calls: list[ToolCallEvent] = field(default_factory=ToolCalls)
    usage: Usage = Usage()
    model: str = ""
    provider: str = ""
    finish_reason: str = ""
    response_id: str = ""

    @property
    def message(self) -> TextInput | None:
        return TextInput(self.content) if self.content else None


class ModuleStarted(BaseEvent):
    """A module, a graph's node or the run's root has begun. `name` is its key as written."""

    name: str
    kind: str = ""
    declared: bool = True


class ModuleCompleted(BaseEvent):
    name: str
    kind: str = ""
    declared: bool = True
    status: str = "success"
    ok: bool | None = None
    output: Any = None
    duration_s: float = 0.0


class TaskCompleted(BaseEvent):
    """A nested run has ended, in any way. `task_id` is its run id, and `usage` its total."""

    task_id: str
    agent_name: str = ""
    objective: str = ""
    result: Any = None
    usage: Usage = Usage()
    status: str = "success"


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"
    FATAL = "fatal"


class ObserverAlert(BaseEvent):
    """What an observer has found. A FATAL one halts the run."""

    source: str
    severity: Severity | str
    message: str
    data: dict[str, Any] = field(default_factory=dict)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "severity":
            if (value := str(value).strip().lower()) not in tuple(Severity):
                raise ValueError(f"{value!r} is not a severity. Use one of {', '.join(Severity)}.")
            value = Severity(value)
        super().__setattr__(name, value)


class HaltEvent(BaseEvent):
    """The run is halted. Sent once, after the alert that halted it."""

    reason: str
    source: str = ""
    alerts: list[ObserverAlert] = field(default_factory=list)


def alerts_in(answer: object) -> list[ObserverAlert | HaltEvent]:
    """The alerts that a callback returned, singly or in a list. Any other value holds none."""
    given = answer if isinstance(answer, list | tuple) else [answer]
    for each in given:
        if type(each).__name__ in (ObserverAlert.__name__, HaltEvent.__name__):
            refuse_from_ag2(each, "events")
    return [each for each in given if isinstance(each, ObserverAlert | HaltEvent)]


def is_fatal(event: object) -> bool:
    return isinstance(event, ObserverAlert) and event.severity is Severity.FATAL
