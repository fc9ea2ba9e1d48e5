import enum
from typing import Annotated

import pytest

from obagent_otel import observe
from obagent_otel.events import (
    BaseEvent,
    Condition,
    HaltEvent,
    ModelResponse,
    ObserverAlert,
    Severity,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResultEvent,
    alert,
)
from obagent_otel.observers import BaseObserver, Context, Depends, Inject, Variable, observer
from obagent_otel.streams import MemoryStream
from obagent_otel.watch import EventWatch
from tests.sdk.observers.kit import BOTH, SAFE, Files, collector, drive


class Score(BaseEvent):
    value: float | None = None


class Mentions(Condition):
    def __call__(self, event):
        return "cats" in getattr(event, "arguments", "")


EVENTS = {
    "search": ToolCallEvent("search", '{"q":"cats"}'),
    "write": ToolCallEvent("write"),
    "result": ToolResultEvent("1", "search"),
    "error": ToolErrorEvent("1", "search"),
    "five": Score(5),
    "five.0": Score(5.0),
    "unknown": Score(),
}


@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        (ToolResultEvent, "result error"),
        (ToolCallEvent | ToolErrorEvent, "search write error"),
        ((ToolErrorEvent, ToolCallEvent.name == "write"), "write error"),
        (~Score, "search write result error"),
        (~(Score | ToolCallEvent), "result error"),
        (ToolResultEvent & ~ToolErrorEvent, "result"),
        (ToolCallEvent.name == "search", "search"),
        (ToolErrorEvent.name == "search", "error"),
        (ToolCallEvent.name != "search", "write"),
        ((ToolCallEvent.name == "write") | ToolErrorEvent, "write error"),
        (Score.value == 5, "five"),
        (Score.value >= 5, "five five.0"),
        ((Score.value > 5) | (Score.value < 5), ""),
        (Score.value <= 5, "five five.0"),
        (Score.value.is_(None), "unknown"),
        (ToolCallEvent & Mentions(), "search"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_filters(condition, matches):
    stream, heard = MemoryStream(), []
    for name, event in EVENTS.items():
        with stream.where(condition).sub_scope(lambda _, name=name: heard.append(name)):
            stream.send(event)
    assert heard == matches.split()


def test_unions_of_events_still_work_as_types():
    assert isinstance(Score(), Score | HaltEvent)
    assert not isinstance(Score(), ModelResponse | HaltEvent)
    assert isinstance(None, ObserverAlert | None)
    assert isinstance(None, ObserverAlert | HaltEvent | None)


def test_a_mistaken_filter_is_refused():
    with pytest.raises(TypeError, match="Combine filters with &"):
        observer(ToolCallEvent.name == "a" or ToolCallEvent.name == "b")
    with pytest.raises(TypeError, match=r"@observer\(\)"):
        observer(lambda event: None)
    with pytest.raises(TypeError, match="subclass Condition"):
        observer("ToolCallEvent")


def test_severities_may_be_text():
    assert alert.ObserverAlert("a", "FATAL", "m").severity is alert.Severity.FATAL
    assert Severity.WARNING == "warning"
    with pytest.raises(ValueError, match="info, warning, critical, fatal"):
        ObserverAlert("a", "fatl", "m")


def test_a_guard_sees_all_of_the_arguments(recorded):
    heard, listener = collector(ToolCallEvent)
    path = "x" * (2 << 20) + "\0/etc/\ud800"
    with observe.run("a", observers=[listener]):
        Files().tool.invoke({"path": path})
    assert "/etc/" in heard[0].arguments
    assert len(heard[0].serialized_arguments["path"]) == len(path)


@pytest.mark.parametrize("how", BOTH)
@pytest.mark.parametrize("is_async", [False, True])
def test_callbacks_get_their_dependencies(recorded, how, is_async):
    got, steps = [], []

    def connection(db: Annotated[str, Inject("database")]):
        steps.append("open")
        yield f"connection to {db}"
        steps.append("close")

    async def connection_async(db: Annotated[str, Inject("database")]):
        for value in connection(db):
            yield value

    connect = Depends(connection_async if is_async else connection)

    @observer(ToolCallEvent)
    def hear(
        event,
        first: Annotated[str, connect],
        second: Annotated[str, connect],
        where: Context,
        limit: "Annotated[list[unknown.Type] | None, Variable()]",  # noqa: F821
        seen: Annotated[list, Variable("seen", default_factory=list)],
        mood: Annotated[str, Inject(default="calm")],
        plain="kept",
    ):
        got.extend([event.name, first, second, where.run_id, limit, seen, mood, plain])

    arguments = {"dependencies": {"database": "main"}, "variables": {"limit": 3}}
    drive(how, Files().tool, SAFE, observers=[hear], **arguments)
    link = "connection to main"
    assert got == ["read_file", link, link, recorded.run.run_id, 3, [], "calm", "kept"]
    assert steps == ["open", "close"]
    assert arguments["variables"] == {"limit": 3}


def test_process_is_injected_too_and_a_nested_run_inherits(recorded):
    class Audit(BaseObserver):
        def process(self, events, ctx, log: Annotated[list, Inject()]):
            log.append(events[0].name)

    log, audit = [], Audit("audit", EventWatch(ToolCallEvent))
    with observe.run("outer", dependencies={"log": log}), observe.run("inner", observers=[audit]):
        Files().tool.invoke(SAFE)
    assert log == ["read_file"]


def test_a_parameter_that_cannot_be_filled_is_named(recorded):
    with pytest.raises(TypeError, match="'third'"):
        observer(None, lambda event, ctx, third: None)

    def local(): ...

    def unreadable(event, value: "Annotated[str, Depends(local)]"): ...

    with pytest.raises(TypeError, match="not local ones"):
        observer(None, unreadable)

    def hear(event, db: Annotated[str, Inject()]): ...

    drive("invoke", Files().tool, SAFE, observers=[observer(ToolCallEvent, hear)])
    assert "dependencies={'db': ...}" in recorded.run.alerts[0].message


def test_content_is_tested_as_a_field_is():
    condition = ToolResultEvent.content == "ok"
    assert [condition(ToolResultEvent("1", "a", said)) for said in ("ok", "no")] == [True, False]


def test_a_field_that_is_declared_again_keeps_its_default_or_stays_required():
    class Risky(ToolCallEvent):
        name: str
        arguments: str

    assert Risky("rm").arguments == "{}"
    assert (Risky.name == "rm")(Risky("rm"))
    with pytest.raises(TypeError, match="name"):
        Risky()


def test_the_context_is_injected_however_its_type_is_spelt():
    got = []

    def hear(optional: Context | None, event, described: Annotated[Context, "the run's"] = None):
        got.append((type(optional), type(event), type(described)))

    with observe.run("a", observers=[observer(Score, hear)], stream=(stream := MemoryStream())):
        stream.send(Score(1))
    assert got == [(Context, Score, Context)]


def test_a_field_test_takes_a_member_of_a_text_enum():
    tools = enum.StrEnum("tools", ["delete", "read"])
    event = ToolCallEvent("delete")
    assert (ToolCallEvent.name == tools.delete)(event)
    assert not (ToolCallEvent.name == tools.read)(event)
