"""Traces that between them take every path through the projection."""

import json
import time

from tests.support.spans import Trace, message

MIDNIGHT_NS = 1_769_904_000 * 10**9  # the end of January 2026
ANSWER = {"gen_ai.output.messages": json.dumps([message("assistant", "Done")])}


def agent_span(trace, name, parent=None, attributes=None, **more):
    said = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return trace.span(f"invoke_agent {name}", parent, said | (attributes or {}), **more)


def asking_for(*call_ids):
    calls = [{"type": "tool_call", "id": call_id, "name": "search"} for call_id in call_ids]
    return {"role": "assistant", "parts": calls}


def declared_run(trace):
    """As our SDK sends it: placed spans, markers, numbered payloads, an alert and annotations."""
    root = trace.root(attributes={"user.id": "ada"}, objective="北京天气", start=0, end=9)
    trace.marker(root)
    graph = {"nodes": [{"key": "judge", "module_key": "acme.support.judge"}]}
    structure = {"system_prompt": "Be brief.", "graph": graph}
    plan = trace.module("acme.support.plan", root, structure=structure, task_id="task-42", start=1)
    trace.marker(plan, 1, structure={"system_prompt": "So far"})
    numbered = {
        "obagent.payload.scope": "s",
        "obagent.payload.items": json.dumps({"0": message("user", "北京天气")}),
        "obagent.payload.input": "0",
        "obagent.payload.reply": "1",
    }
    call = trace.llm(plan, numbered, reply="晴", input_tokens=100, output_tokens=10, start=1.5)
    trace.marker(call, attributes={"gen_ai.output.messages": None, "obagent.payload.reply": None})
    trace.tool("search", plan, {"q": "x"}, error="no route", task_id="task-42", start=2)
    for branch, took in (("a", 1), ("b", 3)):
        fanout = {"seq": 1, "fanout_group": "g", "branch_key": branch, "ok": branch == "a"}
        judged = {"structure": {"model": "m"}, "slots": {"draft": branch}}
        judge = trace.module("acme.support.judge", root, start=3, end=3 + took, **fanout, **judged)
        trace.llm(judge, input_tokens=7, output_tokens=1, start=3.5)
    trace.alert(root, "warning", "slow", start=4)
    trace.annotation(plan, "one", name="correct", score=0.0)
    trace.annotation(plan, "one", name="correct", score=1.0, revision=1)
    trace.annotation(call, "two", text="odd")
    trace.annotation(call, "two", revision=1, deleted=True)
    return trace


def foreign_run(trace):
    """Nothing placed: an agent under a request, duplicates, plain spans and a second service."""
    request = trace.span("POST /chat", attributes={"session.id": "s1"}, start=0, end=9)
    outer = agent_span(trace, "helper", request, start=1, end=8)
    trace.marker(outer)
    inner = agent_span(trace, "helper", outer, ANSWER, start=1.1, end=7)
    usage = {"placed": False, "input_tokens": 50, "output_tokens": 5}
    asked = {"messages": [message("user", "Hi")], "reply": asking_for("c1", "c2")}
    trace.llm(inner, start=2, end=3, **usage, **asked)
    trace.llm(request, start=2.1, end=2.9, scope="client", **usage)
    trace.tool("search", inner, call_id="c1", placed=False, start=4)
    tool = trace.tool("search", inner, call_id="c2", placed=False, start=4.1, task_id="t")
    get = trace.span("GET", tool, {"http.method": "GET"}, start=4.2)
    far = {"resource": {"service.name": "index"}, "structure": {"source": "def rank(): ..."}}
    rank = trace.span("rank", get, module_key="index.rank", start=4.3, **far)
    trace.annotation(rank, "three", name="good", score=0.5)
    return trace


def hosted_runs(trace):
    """Two runs of our SDK inside one request of the host, one of them with a run nested in it."""
    request = trace.span("POST /batch", start=0, end=9)
    for index, user in enumerate(("bob", "eve")):
        run_id = f"{index:02x}{trace.id[::-1][:30]}"
        root = trace.root(attributes={"user.id": user}, parent=request, run_id=run_id, start=1)
        step = trace.module("acme.support.step", root, slots={"secret": f"of {user}"}, start=2)
        trace.span("SELECT", step, {"db.statement": f"SELECT '{user}'"}, start=2.5)
        call = trace.llm(step, input_tokens=9, output_tokens=9, start=3, end=5)
        trace.llm(call, placed=False, input_tokens=9, output_tokens=9, scope="client", start=3.5)
        trace.annotation(step, user, text=f"on {user}")
    nested = {
        "run_id": f"ff{trace.id[::-1][:30]}",
        "parent_run_id": run_id,
        "parent_inst_id": step.id,
    }
    trace.root("acme.helper", parent=step, start=6, **nested)
    return trace


def tangled(trace):
    """A cycle of parents, a parent that never arrives, and a root that names no run."""
    first = trace.span("a", "00000000000000b1", module_key="loop.a", start=0)
    trace.span("b", first, module_key="loop.b", span_id="00000000000000b1", start=3)
    trace.llm("00000000000000ee", placed=False, module_key="bare.call", input_tokens=1, start=4)
    trace.span("own", first, module_key="own.run", run_root=True, start=5)
    return trace


def moved_start(trace):
    """Placed spans only, of which one was queued before midnight and began after it."""
    root = trace.root(start=0, end=4)
    branch = trace.module("acme.support.queued", root, start=3)
    trace.marker(branch, attributes={"obagent.pending.start_ns": trace.start_ns})
    return trace


def rootless(trace):
    root = trace.root(start=0)
    trace.spans.remove(root)
    trace.llm(trace.module("acme.support.early", root, start=1), input_tokens=2, start=3)
    return trace


def plain(trace):
    trace.span("SELECT", trace.span("GET /health", start=0), start=3)
    return trace


SCENARIOS = (declared_run, foreign_run, hosted_runs, tangled, moved_start, rootless, plain)


def everything():
    """Each scenario twice: a minute ago, and across the midnight that ends a month."""
    starts = (time.time_ns() - 60 * 10**9, MIDNIGHT_NS - 2_200_000_000)
    return [build(Trace(start_ns=start_ns)) for start_ns in starts for build in SCENARIOS]
