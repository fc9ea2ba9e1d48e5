"""Exceptions used for control flow, which producers report as if they were failures."""

import re
from typing import Final

from obagent_semconv import otel
from obagent_semconv.dialects.readings import Module, Reading
from obagent_semconv.dialects.state import python_literal
from obagent_semconv.dialects.values import text
from obagent_semconv.spans import STATUS_ERROR, Attributes, Span

_ENDINGS: Final = {
    **dict.fromkeys(("GraphInterrupt", "NodeInterrupt"), "paused"),
    **dict.fromkeys(("ApprovalRequired", "CallDeferred"), "paused"),
    **dict.fromkeys(("CancelledError", "GeneratorExit", "KeyboardInterrupt"), "interrupted"),
    "AbortError": "interrupted",
    # A hand-off to the graph around this one.
    "ParentCommand": "success",
}
_TRACEBACK: Final = "Traceback (most recent call last):"
_QUESTION: Final = re.compile(r"\(Interrupt\(value=(.*?), (?:id|resumable)=", re.DOTALL)
_REPR: Final = re.compile(r"(\w{1,200})\((.*)\)", re.DOTALL)


def raised(span: Span) -> Attributes:
    """The attributes of the span's last exception event."""
    events = (e.attributes for e in reversed(span.events) if e.name == otel.EXCEPTION_EVENT)
    return next(events, {})


def read_ending(span: Span, reading: Reading) -> None:
    if not (span.events or span.status_code == STATUS_ERROR or reading.failed or reading.error):
        return
    exception = raised(span)
    name = (
        reading.error_type
        or text(span.attributes, otel.ERROR_TYPE)
        or text(exception, otel.EXCEPTION_TYPE)
    )
    reading.ending = reading.ending or _ENDINGS.get(name.rpartition(".")[2], "")
    if reading.ending == "paused" and isinstance(reading, Module) and reading.output is None:
        said = reading.error or text(exception, otel.EXCEPTION_MESSAGE)
        if question := _QUESTION.match(said.removeprefix("GraphInterrupt(")):
            reading.output = {"__interrupt__": [{"value": python_literal(question[1])}]}


def read_langchain_error(described: str, reading: Reading) -> None:
    """LangChain's tracer writes an error as its `repr` with the traceback glued on."""
    head, found, frames = described.partition(_TRACEBACK)
    reading.error, reading.traceback = head.strip(), found + frames.replace("\n\n\n", "\n")
    if call := _REPR.fullmatch(reading.error):
        reading.error_type, given = call.groups()
        quote = given[:1]
        is_plain = quote in ("'", '"') and given.count(quote) == 2 and "\\" not in given
        if is_plain and given.endswith(quote):
            reading.error = given[1:-1]
