import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider

import obagent_otel
from obagent_otel import AnnotationError, annotate, observe
from obagent_otel.exporter import ObagentSpanProcessor
from obagent_otel.testing import capture
from tests.console.annotations.helpers import listed, said
from tests.support.waiting import wait_for


def annotation_spans(captured):
    return [span for span in captured.spans if "obagent.annotation.id" in span.attributes]


@pytest.mark.parametrize("through_host", [False, True])
def test_handles_need_only_the_ingest_key_also_within_a_hosts_trace(server, settings, through_host):
    provider = TracerProvider(shutdown_on_exit=False)
    settings(console_key="not-the-key")
    if through_host:
        provider.add_span_processor(ObagentSpanProcessor())
        settings(tracer_provider=provider)
    with provider.get_tracer("host").start_as_current_span("request"), observe.run("bot") as run:
        with observe.module("judge") as judge:
            annotate(observe.current(), "correct", False)
            annotate(judge, "correct", True, "on second thought")
        annotate(run, "quality", 0.5, source="model", author="grader")
    annotate(judge, text="after the end")
    assert obagent_otel.flush(60)
    provider.shutdown()
    expected = {
        ("default.bot.judge", "correct", 1, "on second thought", "code"),
        ("default.bot.judge", "", None, "after the end", "code"),
        ("default.bot", "quality", 0.5, "", "model"),
    }
    fields = ("module_key", "name", "score", "text", "source")
    wait_for(lambda: said(server, run.run_id, *fields) == expected, timeout_s=60)


def test_ids_work_from_another_process_where_the_run_id_is_not_the_trace_id(server, settings):
    with observe.run("outer"), observe.run("inner") as run, observe.module("step") as step:
        first = annotate(step, "correct", 0)
    assert obagent_otel.flush(60)
    program = (
        "import obagent_otel;"
        f"print(obagent_otel.annotate({run.run_id!r}, 'correct', 1, inst_id={step.inst_id!r}))"
    )
    env = server.env | {"OBAGENT_ENDPOINT": "", "OBAGENT_CONSOLE_URL": server.url}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (first, "")
    assert said(server, run.run_id, "module_key", "score") == {("default.inner.step", 1)}


@pytest.mark.slow
def test_ids_of_a_run_that_has_not_left_this_process_are_found(server, settings):
    with observe.run("bot") as run:
        annotate(run.run_id, text="while open")
    with observe.run("bot") as second:
        pass
    annotate(second.run_id, "correct", 1)
    assert len(listed(server, run.run_id)) == len(listed(server, second.run_id)) == 1


def test_ids_raise_for_whatever_is_not_stored(settings):
    with pytest.raises(AnnotationError, match="no run has the id"):
        annotate("e" * 32, "correct", 1)
    with pytest.raises(AnnotationError, match="needs a name"):
        annotate("e" * 32, score=1)
    settings(console_key="ingest-key")
    with pytest.raises(AnnotationError, match="the key that sends spans does not read them"):
        annotate("e" * 32, "correct", 1)


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ({"name": "topic", "score": "billing"}, "A label goes in text="),
        ({"name": "correct", "score": float("nan")}, "finite"),
        ({"name": "correct", "score": 10**400}, "not a number"),
        ({"name": "correct"}, "neither a score nor a text"),
        ({"text": "x", "source": "human"}, "person, code or model"),
        ({"text": "x", "node_id": "0" * 16}, "a handle is its own target"),
    ],
)
def test_a_fault_on_a_handle_warns_and_never_raises(settings, caplog, arguments, warning):
    with capture() as captured, observe.run("bot") as run:
        assert annotate(run, **arguments) == ""
    assert warning in caplog.text
    assert annotation_spans(captured) == []


def test_outside_a_run_it_warns(settings, caplog):
    assert annotate(observe.current(), "correct", 1) == ""
    assert "Pass a run's or a module's handle" in caplog.text


def test_an_annotation_takes_no_place_in_the_flow(settings):
    with capture() as captured, observe.run("bot") as run, observe.module("step") as step:
        step.record_note("one")
        annotate(step, "correct", 1)
        step.record_note("two")
        assert [span.name for span in captured.open_spans()] == ["bot", "step"]
    assert [node.seq for node in captured.run.module("step").flow] == [0, 1]
    [span] = annotation_spans(captured)
    assert (span.parent_id, span.attributes["obagent.run_id"]) == (step.inst_id, run.run_id)


def test_text_passes_the_mask_and_the_content_switch(settings, caplog):
    def hide(name, value):
        return value.replace("4111", "****") if isinstance(value, str) else value

    with capture() as captured:
        settings(mask=hide)
        with observe.run("bot") as run:
            annotate(run, text="card 4111")
        settings(capture_content=False)
        with observe.run("bot") as run:
            annotate(run, "correct", 1, "card 4111")
            annotate(run, text="card 4111")
    texts = [span.attributes.get("obagent.annotation.text") for span in annotation_spans(captured)]
    assert texts == ["card ****", None]
    assert "withholds" in caplog.text
