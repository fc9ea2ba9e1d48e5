import copy
import json

import pytest
from click.testing import CliRunner

from obagent_cli.invariants import violations
from obagent_cli.main import main
from obagent_cli.outline import outline
from tests.console.runs.samples import planning_run, support_run
from tests.support.spans import Trace, message


@pytest.fixture
def check(server):
    return lambda *arguments: CliRunner().invoke(main, ["check", *arguments, "--url", server.url])


@pytest.fixture(scope="module")
def sound(server, send):
    trace = support_run()
    send(trace)
    return server.get_json(f"/api/runs/{trace.id}/flat")


def test_a_sound_run_is_printed_in_order_and_exits_0(server, sound):
    done = server.obagent("check", f"{server.url}/runs/{sound['run']['run_id']}?view=timeline")
    assert done.returncode == 0, done.stderr
    expected = [
        "1,163 tokens, at least $",
        "  0. Route  llm, acme.support.route@",
        "    input      Question=Where is my order 1042? 订单还没到。",
        "    1. tool lookup_order(number=1042)  600 ms  -> state=packed",
        "    2. alert watchdog (warning)",
        "  3. 3 started together",
        "    | Judge [facts]",
        "      error      the verdict is no JSON",
        "ok    3. ",
    ]
    places = [done.stdout.index(text) for text in expected]
    assert places == sorted(places)


def test_a_list_of_messages_is_told_by_its_last(check, send):
    trace = Trace()
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "response": "packed"}]}
    items = {0: message("user", "Hello"), 1: message("user", "Where is it?"), 2: result}
    carried = {"obagent.payload.scope": "s", "obagent.payload.items": json.dumps(items)}
    slots, output = ({"messages": {"obagent.messages": ranges}} for ranges in ("0-1", "2"))
    trace.module("acme.support.tools", trace.root(), carried, slots=slots, output=output)
    send(trace)
    printed = check(trace.id).stdout
    assert "input      messages=Where is it?" in printed
    assert "output     messages=packed" in printed


def two_counters(trace, root):
    trace.llm(root, seq=0)
    trace.tool("search", root, seq=0)


def half_a_fanout(trace, root):
    trace.module("acme.support.a", root, seq=0, fanout_group="g")
    trace.module("acme.support.b", root, seq=0)


def unknown_caller(trace, root):
    ghost = trace.module("acme.support.ghost", root)
    trace.tool("search", ghost)
    trace.spans.remove(ghost)


def cycle(trace, root):
    for own, other in (("a" * 16, "b" * 16), ("b" * 16, "a" * 16)):
        place = {"caller": other, "seq": 0, "run_id": trace.id, "scope": "obagent_otel"}
        trace.span("loop", root, span_id=own, module_key="acme.support.loop", **place)


@pytest.mark.parametrize(
    ("fault", "invariant", "words"),
    [
        (two_counters, 1, "both have seq 0"),
        (half_a_fanout, 2, "share seq 0 but no fanout_group"),
        (unknown_caller, 3, "the run does not have it"),
        (cycle, 3, "among its own callers"),
    ],
)
def test_a_producer_that_breaks_an_invariant_is_caught(check, send, fault, invariant, words):
    trace = Trace()
    fault(trace, trace.root())
    send(trace)
    done = check(trace.id)
    assert (done.exit_code, done.output.count("FAIL")) == (1, 1)
    assert f"FAIL  {invariant}." in done.output
    [found] = json.loads(check(trace.id, "--json").output)["violations"]
    assert found["invariant"] == invariant
    assert words in found["message"]


def node(flat, type):
    return next(row for row in flat["flow_nodes"] if row["type"] == type)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda flat: node(flat, "tool").update(type="chain"), "no known type"),
        (lambda flat: node(flat, "tool").update(seq=-1), "has no seq"),
        (lambda flat: node(flat, "tool").update(callee_inst_id="x"), "is not a call"),
        (lambda flat: node(flat, "call").update(input={"a": 1}), "copy of its callee's slots"),
        (lambda flat: node(flat, "call").update(callee_inst_id="x"), "calls an instance that"),
        (lambda flat: flat["flow_nodes"].remove(node(flat, "call")), "callee of 0 call nodes"),
        (lambda flat: flat["flow_nodes"].append(node(flat, "call") | {"seq": 9}), "callee of 2"),
        (lambda flat: flat["instances"][1].update(path="a/b"), "a path of its own"),
        (lambda flat: flat["instances"][0].update(task_id="t"), "lacks the task_id"),
    ],
)
def test_rows_that_break_an_invariant_are_caught_and_still_outlined(sound, damage, words):
    flat = copy.deepcopy(sound)
    damage(flat)
    assert any(words in violation.message for violation in violations(flat))
    assert sum("acme.support" in line for line in outline(flat)) == len(flat["instances"])


def test_a_span_that_is_still_on_its_way_is_no_violation(check, server):
    trace = Trace()
    root = trace.root()
    trace.tool("search", root)
    trace.spans.remove(root)
    server.send(trace.request())
    done = check(trace.id)
    assert done.exit_code == 0
    assert "may yet be filled" in done.output


def test_recorded_text_cannot_steer_the_terminal(check, send):
    trace = Trace()
    trace.root(title="a\x1b[2Jb", output="c\x07d\u202ee")
    send(trace)
    output = check(trace.id).output
    assert r"a\x1b[2Jb" in output
    assert r"c\x07d\u202ee" in output


def test_a_round_can_be_checked_alone(check, send):
    trace = planning_run()
    send(trace)
    done = check(trace.id, "--round", "2")
    assert (done.exit_code, "plan 2" in done.output, "plan 1" in done.output) == (0, True, False)


@pytest.mark.parametrize(
    ("run", "words"), [("f" * 32, "No run has the id"), ("x", "is not a run id")]
)
def test_a_run_that_cannot_be_read_exits_2(check, run, words):
    done = check(run)
    assert (done.exit_code, words in done.output) == (2, True)
