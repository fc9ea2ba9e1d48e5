import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from obagent_otel import configure, observe
from obagent_otel.events import ModelRequest, ObserverAlert
from obagent_otel.observers import Halted, observer
from obagent_otel.testing import ScriptedChatModel, capture

CARRIERS = {
    "itself": lambda name, value: {name: value},
    "its value": lambda name, value: value,
    "other headers": lambda name, value: {"Accept": "*/*", name.title(): value},
    "a WSGI environ": lambda name, value: {"HTTP_OBAGENT_HANDOFF": value},
    "pairs of bytes": lambda name, value: [(name.encode(), value.encode())],
}


@pytest.mark.parametrize("carrier", CARRIERS.values(), ids=CARRIERS)
def test_work_that_is_handed_off_is_a_module_of_the_senders_run(carrier):
    with capture() as seen:
        sender = observe.run("shop", project="acme", session_id="会话", user_id="u")
        with sender as run, observe.module("order", task_id="t1"):
            ((name, value),) = observe.handoff().items()
        with observe.run("billing", project="acme", handoff=carrier(name, value)) as continued:
            ScriptedChatModel(["ok"]).invoke("hi")

    assert seen.run.outline() == "shop\n  order\n    acme.billing\n      llm scripted"
    assert (value.isascii(), continued.run_id) == (True, run.run_id)
    call = seen.run.nodes("llm")[0].span.attributes
    assert [call[name] for name in ("session.id", "user.id", "obagent.task_id")] == [
        "会话",
        "u",
        "t1",
    ]


@pytest.mark.parametrize(
    ("given", "warns"),
    [
        ({}, False),
        ("", False),
        ("nonsense", True),
        (7, True),
        (f"1.{'a' * 32}.{'b' * 16}.{'c' * 16}.0.1.W10", True),
    ],
)
def test_without_a_readable_handoff_the_work_has_its_own_run(seen, caplog, given, warns):
    assert observe.handoff() == {}
    with observe.run("billing", handoff=given):
        pass

    assert (seen.run.title, "could not be read" in caplog.text) == ("billing", warns)


def test_a_task_that_is_run_at_once_stays_under_the_senders_guard():
    guard = observer(ModelRequest, lambda event: ObserverAlert("guard", "fatal", "no"))
    with capture() as seen, pytest.raises(Halted), observe.run("shop", observers=[guard]):
        with pytest.raises(BaseException, match="FATAL"):
            ScriptedChatModel(["ok"]).invoke("hi")
        with observe.run("billing", handoff=observe.handoff()):
            ScriptedChatModel(["ok"]).invoke("hi")

    assert (seen.run.status, seen.run.nodes("llm")) == ("halted", [])


def test_through_a_hosts_provider_the_trace_goes_on():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    configure(tracer_provider=provider)
    with observe.run("shop"):
        headers = observe.handoff()
    with observe.run("billing", handoff=headers):
        pass

    shop, billing = exporter.get_finished_spans()
    assert billing.context.trace_id == shop.context.trace_id
    assert billing.parent.span_id == shop.context.span_id
