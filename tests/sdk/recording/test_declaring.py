import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from obagent_otel import configure, observe
from obagent_otel.observe import InputBlock, ViewField, ViewItems, ViewSpec
from obagent_otel.testing import ScriptedChatModel
from obagent_semconv import fingerprint
from tests.support.graphs import QUESTION, add, adding_agent, outline


def declare_once(question="hi", **declaration):
    with observe.run("a"), observe.module("m") as module:
        module.declare(blocks=[InputBlock("Question", question, key="q")], **declaration)


def test_a_declared_module_has_four_sections(seen):
    model = ScriptedChatModel("你好", cycle=True)
    with observe.run("support", project="acme", objective="Help") as run:
        with observe.module("triage", title="Triage", task_id=7) as triage:
            blocks = [InputBlock("问题", "退款", key="q", optional=False), InputBlock("History")]
            prompt = triage.declare(system_prompt="Sort.", tools=[add], blocks=blocks)
            model.invoke(prompt)
            triage.record_stage("tidy", fn=declare_once, output={"n": 1}, ok=True)
            triage.map("judge", lambda judge, item: model.invoke(item).content, "xy")
            add.invoke({"a": 1, "b": 2})
            triage.set_output({"route": "billing"}, ok=True)
        run.account(3, 4)
    module = seen.run.module("triage")
    assert module.outline() == outline("""
        triage
          llm scripted
          tidy
          | judge
            llm scripted
          | judge
            llm scripted
          tool add""")
    assert [step.seq for step in module.flow] == [0, 1, 2, 2, 3]
    assert module.slots == {"q": "退款", "History": None}
    assert module.flow[0].input[0]["parts"][0]["content"] == prompt == "【问题】\n退款"
    assert module.fingerprint == fingerprint("acme.support.triage", "agent", module.structure)
    assert module.module("tidy").structure["source"].startswith("def declare_once(")
    assert (module.output, module.ok) == ({"route": "billing"}, True)
    assert {span.attributes.get("obagent.task_id") for span in seen.spans[:-1]} == {"7"}
    assert (run.run_id, run.root_inst_id) == (seen.run.span.trace_id, seen.run.span.span_id)
    assert seen.run.span.attributes["obagent.usage.output_tokens"] == 4
    assert "return a + b" in module.span.attributes["obagent.display"]


def test_only_what_changes_behaviour_moves_the_fingerprint(seen):
    declare_once(system_prompt="A")
    declare_once("", system_prompt="A", title="T", summary="S", view=ViewSpec(summary="x"))
    for change in ({"tools": [add]}, {"model": "m"}, {"runtime": {"temperature": 0}}):
        declare_once(system_prompt="A", **change)
    declare_once(system_prompt="B")
    configure(heading_style="xml")
    declare_once(system_prompt="A")
    first, same, *others = (run.module("m").fingerprint for run in seen.runs)
    assert first == same
    assert len({first, *others}) == 6


def test_a_structure_holds_no_object_address(seen):
    for thing in [object(), object()]:
        declare_once(extra={"thing": thing, "words": {"b", "a"}}, model=ScriptedChatModel("x"))
    assert len({run.module("m").fingerprint for run in seen.runs}) == 1


def test_a_structure_crosses_once_per_run(seen):
    with observe.run("a"):
        observe.current().map("m", lambda m, item: None, range(3), spec={"system_prompt": "A"})
    assert sum("obagent.structure" in span.attributes for span in seen.spans[:3]) == 1


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (ValueError("no"), "failed"),
        (KeyboardInterrupt(), "interrupted"),
        (SystemExit(), "interrupted"),
    ],
)
def test_an_exception_passes_through_and_marks_what_it_left(seen, error, status):
    with pytest.raises(type(error)) as raised, observe.run("a"), observe.module("m"):
        raise error
    assert raised.value is error
    module = seen.run.module("m")
    assert seen.run.status == module.status == status
    failed = (False, {"error": "ValueError: no"})
    assert (module.ok, module.output) == (failed if status == "failed" else (None, None))


def test_finish_may_come_early_and_twice(seen):
    with observe.run("a") as run:
        run.finish(final_output="draft")
        run.finish(status="failed", error="no budget")
        observe.current().record_note("still open")
    run.finish(final_output="too late")
    assert (seen.run.status, seen.run.output, seen.run.ok) == ("failed", "draft", False)
    assert seen.run.span.status_message == "no budget"
    assert len(seen.run.flow) == 1


def test_a_nested_run_has_its_own_id_in_the_same_trace(seen):
    with observe.run("outer"), observe.module("m") as module, observe.run("inner"):
        assert observe.current().module_key == "default.inner"
    outer, inner = seen.runs
    assert inner.span.trace_id == outer.run_id != inner.run_id
    assert inner.span.attributes["obagent.parent_run_id"] == outer.run_id
    assert inner.span.attributes["obagent.parent_inst_id"] == module.inst_id


def test_all_branches_are_open_before_any_starts(seen):
    def branch(handle, item):
        if item == 1:
            raise ValueError("one")
        return len(seen.open_spans()) - 1

    with observe.run("a"):
        results = observe.current().map("m", branch, range(3), keys="xyz", max_workers=1)
    assert (results[0], str(results[1]), results[2]) == (3, "one", 1)
    assert [(step.branch_key, step.status) for step in seen.run.flow] == [
        ("x", "success"),
        ("y", "failed"),
        ("z", "success"),
    ]


def test_amap_keeps_order_and_a_cancelled_one_ends_every_branch(seen):
    async def branch(handle, item):
        await asyncio.sleep(item)
        assert observe.current() is handle
        return 1 / item

    async def main():
        async with observe.run("a"):
            results = await observe.current().amap("m", branch, [0.01, 0])
            assert results[0] == 100 and isinstance(results[1], ZeroDivisionError)
            with pytest.raises(TimeoutError):
                slow = observe.current().amap("slow", branch, [600] * 3, max_workers=1)
                await asyncio.wait_for(slow, 0.05)

    asyncio.run(main())
    assert [module.status for module in seen.run.modules("slow")] == ["interrupted"] * 3


def test_run_parallel_is_a_fan_out_and_spawn_carries_the_run(seen):
    work = observe.code(lambda: 1, key="work")
    with observe.run("a"), ThreadPoolExecutor(1) as pool:
        results = observe.run_parallel([work, lambda: 1 / 0, work], max_workers=1)
        assert observe.spawn(pool, work).result() == 1
    assert isinstance(results.pop(1), ZeroDivisionError) and results == [1, 1]
    assert [(step.seq, step.branch_key) for step in seen.run.flow] == [(0, "0"), (0, "2"), (1, "")]


@pytest.mark.parametrize("record_orphans", [False, True])
def test_a_thread_that_lost_its_context_never_joins_an_open_run(seen, caplog, record_orphans):
    configure(record_orphans=record_orphans)

    def work():
        with observe.module("lost"):
            pass
        ScriptedChatModel("ok").invoke("hi")

    with observe.run("a"):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    orphans = ["orphans\n  lost", "orphans\n  llm scripted"] * record_orphans
    assert [run.outline() for run in seen.runs] == ["a", *orphans]
    assert caplog.text.count("observe.spawn") == (0 if record_orphans else 1)


def test_outside_a_run_a_module_works_and_warns_once(seen, caplog):
    for _ in range(2):
        with observe.module("m") as module:
            assert module.declare(blocks=[InputBlock("A", "x")]) == "【A】\nx"
            assert module.map("n", lambda handle, item: item * 2, [1]) == [2]
            assert observe.current_run() is None
    assert seen.spans == [] and len(caplog.records) == 1


def test_with_no_endpoint_the_program_runs_as_before(caplog):
    for _ in range(2):
        with observe.run("a") as run, observe.module("m") as module:
            module.set_output({"x": ScriptedChatModel("ok").invoke("hi").content})
            module.record_stage("s", output=1)
    assert module.out("x").value == "ok" and len(run.run_id) == 32
    assert len(caplog.records) == 1


def test_lineage_names_the_producer_the_field_and_the_element(seen):
    with observe.run("a"):
        with observe.module("plan") as plan:
            plan.set_output({"steps": [{"name": "wash"}]})
        with observe.module("act") as act:
            step = plan.out("steps").field("0.name")
            assert act.declare(blocks=[InputBlock("S", value=["dry", step])]) == "【S】\ndry\nwash"
    (slot,) = json.loads(seen.run.module("act").span.attributes["obagent.slots"])
    assert slot["value"] == ["dry", "wash"]
    source = {"kind": "invocation", "path": "run.plan", "label": "plan", "inst_id": plan.inst_id}
    assert slot["origin"] == [source | {"field": "steps.0.name", "at": 1}]


def test_views_and_images_are_recorded(seen):
    view = ViewSpec(fields=[ViewField("a", "A", "md")], items=ViewItems("rows", label="name"))
    with observe.run("a"), observe.module("m", view=view) as module:
        module.set_output({"a": "see ![x](https://example.com/a.png)."}, images="auto")
    attributes = seen.run.module("m").span.attributes
    assert json.loads(attributes["obagent.images"]) == ["https://example.com/a.png"]
    assert json.loads(attributes["obagent.view"]) == {
        "fields": [{"key": "a", "name": "A", "as": "md"}],
        "items": {"key": "rows", "as": "list", "label": "name"},
    }


def test_calls_recorded_by_hand_make_the_same_nodes(seen):
    asked = [{"id": "c1", "function": {"name": "add", "arguments": '{"a": 1}'}}]
    request = {"model": "m1", "messages": [{"role": "user", "content": "hi"}]}
    history = [
        HumanMessage("hi"),
        AIMessage("", tool_calls=[{"id": "c2", "name": "add", "args": {"a": 2}}]),
        ToolMessage("bad", tool_call_id="c2", status="error"),
    ]
    with observe.run("a"), observe.module("m") as module:
        module.record_llm(reasoning="r", tool_calls=asked, input_tokens=5, payload=request)
        module.record_tool("add", {"a": 1}, 2, tool_call_id="c1")
        module.record_note("checked", label="Check", ok=False)
        module.record_messages({"messages": history})
    call, tool, note, replayed, failed = seen.run.module("m").flow
    assert (call.name, call.input_tokens, call.output_tokens) == ("m1", 5, None)
    assert call.output[0]["parts"][1]["arguments"] == tool.input == {"a": 1}
    assert (note.type, note.name, note.output, note.ok) == ("note", "Check", "checked", False)
    assert replayed.input == call.input
    assert (failed.name, failed.input, failed.ok) == ("add", {"a": 2}, False)


def test_a_conversation_that_was_captured_is_not_counted_again(seen):
    with observe.run("a"), observe.module("m") as module:
        module.record_messages(adding_agent().invoke(QUESTION))
    assert (len(seen.run.nodes("llm")), len(seen.run.nodes("tool"))) == (2, 1)


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda m: m.declare(kind="robot"), "Use one of agent"),
        (lambda m: m.declare(extra=3), "take a dict"),
        (lambda m: m.declare(view="big"), "ViewSpec"),
        (lambda m: m.declare(blocks=[InputBlock("A", "1"), InputBlock("A", "2")]), "its own key="),
        (lambda m: m.out(), "Call set_output first"),
        (lambda m: m.map("n", lambda h, i: i, [1], keys=[]), "one for each item"),
        (lambda m: m.record_messages(3), "list of LangChain messages"),
        (lambda m: m.record_stage(None), 'observe.module("triage")'),
        (lambda m: observe.current_run().finish(status="done"), "Use one of success"),
    ],
)
def test_a_wrong_use_gets_one_message_that_names_the_fix(seen, caplog, misuse, advice):
    with observe.run("a"), observe.module("m") as module:
        misuse(module)
        misuse(module)
    (record,) = caplog.records
    assert advice in record.getMessage()


def test_a_report_says_that_nothing_was_sent(seen):
    declare_once()
    assert seen.report().startswith("a\n  m\n\nNot sent anywhere.")


def test_an_ok_that_the_author_gave_is_told_from_one_that_follows_from_the_ending(seen):
    with observe.run("a") as run:
        observe.code(key="returns")(lambda: 1)()
        with observe.module("silent"):
            pass
        with observe.module("says") as module:
            module.set_output(1, ok=False)
            module.record_stage("stage", ok=True)
        with pytest.raises(ValueError), observe.module("overruled") as module:
            module.set_output(1, ok=True)
            raise ValueError
        run.finish(ok=True)
    with observe.run("b") as run:
        run.finish(error="no")

    modules = [module for root in seen.runs for module in root.walk()]
    assert [(m.title, m.ok, m.span.attributes.get("obagent.ok_stated")) for m in modules] == [
        ("a", True, True),
        ("returns", True, False),
        ("silent", None, None),
        ("says", False, True),
        ("stage", True, True),
        ("overruled", False, False),
        ("b", False, False),
    ]


@pytest.mark.parametrize("error", [ValueError, asyncio.CancelledError])
def test_a_block_that_ends_before_its_declare_counts_for_no_version(seen, error):
    with observe.run("a"), pytest.raises(error), observe.module("early"):
        raise error

    early = seen.run.module("early")
    assert (early.fingerprint, early.declared) == ("", True)
    assert "obagent.structure" not in early.span.attributes


def test_a_branch_that_fails_between_its_spec_and_its_declare_counts_for_no_version(seen):
    def work(branch, item):
        1 / item
        branch.declare(system_prompt="Judge.")
        1 / (item - 2)

    with observe.run("a"), observe.module("m") as module:
        module.map("partial", work, [1, 0, 2], spec={"model": "m"}, max_workers=1)

    worked, early, late = seen.run.modules("partial")
    assert (early.status, early.fingerprint) == ("failed", "")
    assert (late.status, late.fingerprint) == ("failed", worked.fingerprint)


def test_a_module_with_nothing_more_to_declare_fails_under_its_usual_version(seen):
    with observe.run("a"), observe.module("m") as module:
        module.map("bare", lambda _, item: 1 / item, [1, 0], max_workers=1)
        module.map("whole", lambda _, item: 1 / item, [0, 1], spec={"model": "m"}, max_workers=1)

    for key in ("bare", "whole"):
        first, second = seen.run.modules(key)
        assert first.fingerprint == second.fingerprint != ""


def test_tasks_that_share_one_run_object_each_end_their_own_run(seen):
    shared = observe.run(agent="a")

    async def request(name, may_end):
        async with shared as run:
            await may_end.wait()
            run.finish(final_output=name)
            if name == "first":
                raise ValueError

    async def serve():
        gates = {"first": asyncio.Event(), "second": asyncio.Event()}
        tasks = [asyncio.create_task(request(*entry)) for entry in gates.items()]
        await asyncio.sleep(0)
        for task, gate in zip(tasks, gates.values(), strict=True):
            gate.set()
            await asyncio.gather(task, return_exceptions=True)

    asyncio.run(serve())
    assert {run.output: run.status for run in seen.runs} == {"first": "failed", "second": "success"}


def test_what_cannot_be_recorded_is_logged(seen, caplog):
    with observe.run(agent="a") as run:
        observe.current().record_llm(content="Hi", input_tokens="12", output_tokens=Fraction(3))
    run.account(1, 2)
    run.finish(final_output="late")
    (call,) = seen.run.nodes("llm")
    assert (call.input_tokens, call.output_tokens) == (None, 3)
    assert [message.split()[1] for message in caplog.messages] == [
        "record_llm()",
        "account",
        "finish",
    ]


def test_the_log_says_when_it_stops_giving_warnings(seen, caplog, monkeypatch):
    monkeypatch.setattr("obagent_otel._guard._MAX_REMEMBERED", 2)
    with observe.run(agent="a"):
        for kind in "abcde":
            with observe.module("m", kind=kind):
                pass
    assert len(caplog.messages) == 3
    assert caplog.messages[-1].endswith("No more will be.")
