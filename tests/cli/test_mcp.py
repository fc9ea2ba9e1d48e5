"""`obagent mcp`, with the official client over standard input and output, and a real server."""

import re
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage
from mcp import Client, StdioServerParameters, stdio_client

import obagent_otel
from obagent_cli.mcp import budget
from obagent_otel import config, observe, testing
from tests.support.production import Production, use
from tests.support.server import OBAGENT

LONG = " ".join(f"词{n}" for n in range(2000))


@pytest.fixture(scope="module")
def recorded(server):
    use(server)
    shop = Production(server)
    obagent_otel.configure(model=testing.ScriptedChatModel(["support"], cycle=True))

    def release(prompt, works):
        @observe.llm(system_prompt=prompt)
        def route(ticket, history):
            observe.current().set_output(observe.call(user=ticket), ok=works)

        shop.serve(lambda n: route(f"ticket {n}", [HumanMessage("earlier words")]), range(8))

    release("Route it.", works=True)
    release("Route it well.", works=False)
    with (
        observe.run(agent=shop.agent, objective="the long one") as run,
        observe.module("long") as module,
    ):
        module.declare(system_prompt="Be brief.", blocks=[observe.InputBlock("text", LONG)])
        for n in range(100):
            module.record_tool("look_up", {"n": n}, f"found {n}", ok=n != 90)
    shop.settle()
    config._reset()
    return SimpleNamespace(shop=shop, run_id=run.run_id, inst_id=module.inst_id)


@pytest.fixture(scope="module")
def agent(server):
    with connected(server) as call:
        yield call


@contextmanager
def connected(server, *flags):
    command, *arguments = (*OBAGENT, "mcp", *flags)
    started = StdioServerParameters(command=command, args=arguments, env=server.env)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(stdio_client(started))) as client,
    ):

        def call(tool, *, fails=False, **arguments):
            result = portal.call(client.call_tool, tool, arguments)
            [content] = result.content
            assert result.is_error == fails, content.text
            return content.text

        call.tools = portal.call(client.list_tools).tools
        yield call


def test_every_tool_only_reads_and_says_what_it_does(agent):
    assert len(agent.tools) == 11
    assert all(tool.annotations.read_only_hint and tool.description for tool in agent.tools)
    assert "SELECT" in agent("run_sql", sql="DROP TABLE spans", fails=True)


def test_runs_are_listed_a_page_at_a_time(agent, recorded):
    first = agent("list_runs", agent=recorded.shop.agent, limit=10)
    older = re.search(r"before=(\S+)\.\]", first)[1]
    rest = agent("list_runs", agent=recorded.shop.agent, before=older)

    assert recorded.run_id in first.split("\n")[0]
    assert len(set(re.findall(r"Run (\w+)", first + rest))) == 17
    assert agent("list_runs", agent="nobody") == "No run matches."


def test_a_run_keeps_to_its_budget_and_can_be_read_to_its_end(agent, recorded):
    whole = agent("read_run", run_id=recorded.run_id[:8], max_chars=200_000)
    first = agent("read_run", run_id=recorded.run_id, max_chars=1000)
    kept, offset = re.fullmatch(r"(.*)\n\[\d+ more .* offset=(\d+)\.\]", first, re.DOTALL).groups()

    assert len(first) <= 1000
    assert kept + agent("read_run", run_id=recorded.run_id, offset=int(offset)) == whole
    # The failure is named at once, though its own line is far down.
    failed = re.search(r"Did not work: (#\w+)", first)[1]
    assert "found 90" in agent("read_step", run_id=recorded.run_id, step_id=failed)


def test_a_long_section_leaves_room_for_the_others(agent, recorded):
    step = {"run_id": recorded.run_id, "step_id": recorded.inst_id}
    text = agent("read_step", **step, max_chars=2000)

    assert len(text) <= 2000
    assert re.findall(r"^## (\w+)", text, re.MULTILINE) == ["input", "structure", "flow", "output"]
    assert "system_prompt: Be brief." in text
    kept, offset = re.search(r"## input\n(.*)\n\[Cut .*section=input, offset=(\d+)", text).groups()
    assert kept + agent("read_step", **step, section="input", offset=int(offset)) == f"text: {LONG}"


def test_a_module_is_read_in_four_sections_down_to_its_model_call(agent, recorded):
    key = recorded.shop.key("route")
    assert f"{key}  2 versions, llm, 16 instances, 50.0% worked" in agent("list_modules", text=key)

    text = agent("read_module", key=key, failures=True, instances=1)
    assert "ticket: ticket 7\nhistory: [user] earlier words" in text
    assert "system_prompt: Route it well." in text
    assert "ok: false\noutput: support" in text

    run_id, call_id = re.search(r"in run (\w+):\n0\. llm .*#(\w+)", text).groups()
    call = agent("read_step", run_id=run_id, step_id=call_id)
    assert "[system] Route it well.\n[user] ticket 7" in call
    assert "[assistant] support" in call

    older = re.findall(r"^  (\w{12})  llm", text, re.MULTILINE)[1]
    structure = agent("read_module", key=key, version=older, section="structure")
    assert structure.startswith("system_prompt: Route it.\n")


def test_versions_are_compared_and_queries_run(agent, recorded):
    compared = agent("compare_versions", key=recorded.shop.key("route"))
    assert compared.startswith("Verdict: worse\n")
    assert " well" in compared
    lenient = agent(
        "compare_versions", key=recorded.shop.key("route"), metric="latency", margin="9e9"
    )
    assert lenient.startswith(("Verdict: no_worse\n", "Verdict: better\n"))
    assert "Where they began" in agent("explain_failures", key=recorded.shop.key("route"))
    assert agent("list_scores") == "None is defined."

    sql = f"SELECT objective, tool_calls FROM oa_run WHERE run_id = '{recorded.run_id}'"
    assert agent("run_sql", sql=sql).endswith('\n["the long one", 100]')


def test_an_error_says_what_to_try(agent, recorded):
    assert "8 hex digits" in agent("read_run", run_id="../sql", fails=True)
    assert "No run has the id" in agent("read_run", run_id="0" * 32, fails=True)
    assert "read_run" in agent("read_step", run_id=recorded.run_id, step_id="x", fails=True)
    assert recorded.shop.key("route") in agent(
        "read_module", key=recorded.shop.key("r"), fails=True
    )


@given(st.lists(st.integers(0, 5000), min_size=5, max_size=5), st.integers(1000, 6000))
def test_sections_never_pass_the_budget_and_are_cut_only_with_a_note(sizes, max_chars):
    head, *texts = ("x" * size for size in sizes)
    parts = dict(zip(["input", "structure", "flow", "output"], texts, strict=True))

    text = budget.sections(head, parts, "", 0, max_chars)

    assert len(text) <= max_chars
    for name, whole in parts.items():
        assert f"## {name}\n{whole}" in text or f"section={name}, offset=" in text


def test_the_missing_extra_is_named():
    program = "import sys; sys.modules['mcp'] = None; from obagent_cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "mcp"], capture_output=True, text=True)

    assert done.returncode == 2
    assert 'pip install ".[mcp]"' in done.stderr


@pytest.mark.slow
def test_datasets_are_edited_only_with_leave(server, agent, recorded):
    key, name = recorded.shop.key("route"), "for-agents"
    with connected(server, "--edit-datasets") as editor:
        assert "Added 3" in editor("add_to_dataset", name=name, failures_of=key, last=3)
        typed = [{"id": "typed", "slots": {"ticket": "退款"}, "expected": "billing"}]
        assert "4 examples, revision 2" in editor("import_examples", name=name, examples=typed)
        assert '"slots":{"ticket":"退款"},"expected":"billing"' in agent("read_dataset", name=name)
        assert "Removed 1" in editor("remove_examples", name=name, ids=["typed"])
        assert f"{name}: 3 examples" in agent("list_datasets", key=key)
        editor("delete_dataset", name=name)
    assert "no dataset" in agent("read_dataset", name=name, fails=True)
