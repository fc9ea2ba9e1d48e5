import gc

from obagent_otel import configure, flush
from obagent_otel._core.runtime import runtime
from obagent_otel._export import markers
from tests.sdk.export.helpers import on_disk
from tests.support.otlp_endpoint import attributes
from tests.support.waiting import wait_for

MODULE = {"obagent.module_key": "acme.step"}


def test_an_open_module_shows_itself_and_each_change_with_no_flush(http, tracer):
    http.start()
    with (
        tracer.start_as_current_span("a plain request") as request,
        tracer.start_as_current_span("step", attributes=MODULE) as step,
    ):
        (first,) = wait_for(lambda: http.markers)
        step.set_attributes({"obagent.title": "Step", "gen_ai.usage.input_tokens": 5})
        second = wait_for(lambda: http.markers[1:])[0]
        assert flush(30)
        assert len(http.markers) == 2

    step_id = step.context.span_id.to_bytes(8)
    assert first.parent_span_id == second.parent_span_id == step_id
    assert len({step_id, first.span_id, second.span_id}) == 3
    assert first.start_time_unix_nano == first.end_time_unix_nano >= step.start_time
    assert attributes(first)["obagent.pending.revision"] == 1
    assert attributes(second) == MODULE | {
        "obagent.title": "Step",
        "obagent.pending": True,
        "obagent.pending.parent_id": f"{request.context.span_id:016x}",
        "obagent.pending.start_ns": step.start_time,
        "obagent.pending.revision": 2,
    }


def test_short_spans_cost_no_marker(http, emit):
    http.start()
    for _ in range(20):
        emit("short", **MODULE)
        assert flush(30)
    # One may be caught open by the end of a window.
    assert len(http.markers) < 5


def test_each_open_run_sends_one_heartbeat(http, tracer, monkeypatch):
    monkeypatch.setattr(markers, "HEARTBEAT_S", 0)
    http.start()
    other = tracer.start_span("other run", attributes=MODULE)
    with (
        tracer.start_as_current_span("root", attributes=MODULE),
        tracer.start_as_current_span("inner", attributes=MODULE),
    ):
        for _ in range(3):
            assert flush(30)
    other.end()
    names = [marker.name for marker in http.markers]
    assert min(names.count("root"), names.count("other run")) >= 3
    assert names.count("inner") == 1
    revisions = [
        attributes(marker)["obagent.pending.revision"]
        for marker in http.markers
        if marker.name == "root"
    ]
    assert revisions == list(range(1, len(revisions) + 1))


def test_an_outage_keeps_what_was_open_but_no_heartbeats(http, tracer, monkeypatch):
    with tracer.start_as_current_span("root", attributes=MODULE):
        wait_for(lambda: runtime.workers.alive()[0]._failure and on_disk())
        monkeypatch.setattr(markers, "HEARTBEAT_S", 0)
        for _ in range(3):
            flush(0.05)
        assert on_disk() == 1


def test_a_span_that_the_host_drops_is_forgotten(http, tracer):
    http.start()
    span = tracer.start_span("never ended", attributes=MODULE)
    (worker,) = runtime.workers.alive()
    assert worker.open_spans
    del span
    gc.collect()
    wait_for(lambda: not worker.open_spans)


def test_markers_can_be_switched_off(http, tracer):
    http.start()
    configure(markers=False)
    with tracer.start_as_current_span("step", attributes=MODULE):
        assert flush(30)
    assert flush(30)
    assert (http.names, http.markers) == (["step"], [])


def test_all_branches_of_a_map_show_while_it_runs_queued_ones_too(http):
    from obagent_otel import observe

    def branches():
        shown = [attributes(marker) for marker in http.markers]
        return {each["obagent.branch_key"] for each in shown if "obagent.branch_key" in each}

    http.start()
    with observe.run("agent"), observe.module("judges") as module:
        seen = module.map(
            "judge", lambda *_: wait_for(lambda: len(branches()) == 5), range(5), max_workers=2
        )
    assert seen == [True] * 5
