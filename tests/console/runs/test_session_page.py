import json
import time

import pytest
from playwright.sync_api import expect

from obagent_console.sessions.turns import TURNS_PER_PAGE
from tests.console.runs.samples import numbered
from tests.support.browser import browser, element_count, page  # noqa: F401
from tests.support.spans import Trace, message, request_of

pytestmark = pytest.mark.slow

# ruff: noqa: F811

# One moment for all turns, so that the time between two does not depend on the machine's speed.
NOW_NS = time.time_ns()


def turn(session_id, number, **more):
    trace = Trace(start_ns=NOW_NS - (1000 - number) * 60 * 10**9)
    return trace, trace.root("chat.bot", {"session.id": session_id}, start=0, end=9, **more)


@pytest.mark.parametrize("session_id", ["a/../b//c?d#e %2F 杭州", "..", "two\nlines"])
def test_a_run_leads_to_its_session_whatever_the_id(page, send, session_id):
    trace, _ = turn(session_id, 0, objective="Hello", output="Hi")
    page.goto(send(trace))
    page.locator("#run-head a[href*='/sessions/']").click()
    expect(page.locator(".turn:target .said")).to_have_text("Hello")
    expect(page.locator(".turn")).to_have_count(1)


def test_a_turn_shows_only_the_last_message_of_a_growing_list(page, server, send):
    said = ["Hi", "Hello!", "Where is it?", "In **Leeds**."]
    history = [message(("user", "assistant")[n % 2], text) for n, text in enumerate(said)]
    first, root = turn("growing", 0)
    first.module(
        "chat.bot.graph", root, slots={"messages": history[:1]}, output={"messages": history[:2]}
    )
    second, root = turn("growing", 1)
    graph = second.module(
        "chat.bot.graph",
        root,
        {"obagent.payload.scope": "s"},
        slots={"messages": {"obagent.messages": "0-2"}},
        output={"messages": {"obagent.messages": "0-3"}},
    )
    second.llm(
        graph, numbered("s", "0-2", dict(enumerate(history))), input_tokens=7, output_tokens=2
    )
    nested = Trace(trace_id=second.id, start_ns=second.start_ns)
    nested.root(
        "chat.helper", {"session.id": "growing"}, run_id="ab" * 16, parent_run_id=second.id,
        span_id="cd" * 8, output=json.dumps("Not a turn"),
    )  # fmt: skip
    server.send(nested.request())
    send(first), send(second)

    page.goto(f"{server.url}/sessions?q=GROW")
    page.get_by_role("link", name="growing").click()
    expect(page.locator(".turn .value > :first-child")).to_have_text(
        ["Hi", "Hello!", "Where is it?", "In Leeds."]
    )
    expect(page.locator(".stats")).to_contain_text("Tokens9")


def test_rounds_are_numbered_across_resumes_and_pages(page, server, send):
    traces = []
    for number in range(TURNS_PER_PAGE + 1):
        pauses = number == TURNS_PER_PAGE - 1
        trace, root = turn(
            "rounds", number, round_anchor="plan", status="paused" if pauses else None
        )
        trace.module("chat.bot.prepare", root, start=0.1, end=0.5)
        for start in (1, 2):
            trace.module("chat.bot.plan", root, start=start, end=start + 0.5)
        if pauses:
            trace.module("chat.bot.ask", root, start=3, status="paused", output="May I?")
        traces.append(trace)
    server.send(request_of([span for trace in traces for span in trace.spans]))
    send(traces[-1])

    page.goto(f"{server.url}/sessions/rounds")
    rounds = page.locator(".turn-rounds a")
    expect(rounds).to_have_text([str(number) for number in range(1, 41)])
    expect(page.locator(".turn").last).to_contain_text("May I?")
    page.keyboard.press("]")
    expect(rounds).to_have_text(["40, continued", "41", "42"])
    expect(page.locator(".turn-time")).to_contain_text("after a pause of 51.0 s")
    rounds.last.click()
    expect(page).to_have_url(f"{server.url}/runs/{traces[-1].id}?round=2")


def test_wordy_turns_give_a_bounded_page_whose_values_open_when_asked(page, server, send):
    said = [message("assistant", "*a* " * 2000 + "The end.")]
    values = {f"key {n}": said for n in range(8)}
    traces = [turn("wordy", n, slots=values, output=values)[0] for n in range(TURNS_PER_PAGE)]
    server.send(request_of([span for trace in traces for span in trace.spans]))
    send(traces[-1])
    page.goto(f"{server.url}/sessions/wordy")
    assert element_count(page) < 20_000
    first = page.locator(".turn").first
    expect(first).not_to_contain_text("The end.")
    first.locator("[data-ask]").first.click()
    expect(first).to_contain_text("The end.")


def test_an_unknown_session_is_not_found(server):
    for path in ("/sessions/nobody", "/sessions/"):
        assert server.request("GET", path).status == 404


def test_plain_chains_and_genai_spans_read_as_questions_and_answers(page, server, send, real):
    page.goto(f"{server.url}/sessions/real-rag")
    asked = "When do you ship?"
    expect(page.locator(".turn .value")).to_have_text([asked, "On Monday.", asked, "On Friday."])

    said = [message(("user", "assistant")[n % 2], f"m{n}") for n in range(4)]
    for count in (1, 3):
        trace = Trace(start_ns=time.time_ns() - (100 - count) * 10**9)
        ids = {"gen_ai.conversation.id": "foreign", "session.id": "foreign"}
        root = trace.span("answer", None, ids)
        embedding = {"gen_ai.operation.name": "embeddings"}
        trace.llm(root, embedding, messages=[message("user", "a chunk")], placed=False)
        trace.llm(root, messages=said[:count], reply=said[count], placed=False)
        send(trace)
    page.goto(f"{server.url}/sessions/foreign")
    expect(page.locator(".turn :is(.value, .objective)")).to_have_text(["m0", "m1", "m2", "m3"])


def test_a_pause_shows_its_question_and_nothing_of_its_envelope(page, server, real):
    page.goto(f"{server.url}/sessions/real-pause")
    expect(page.locator(".answered .labelled")).to_have_text(["Refund 480?"])


def test_a_period_chooses_sessions_and_does_not_cut_them_short(page, server, send):
    for number, status in enumerate([None, "paused", None, None]):
        hours_ago = (30 if number < 2 else 2) - number / 10
        trace = Trace(start_ns=time.time_ns() - int(hours_ago * 3600) * 10**9)
        trace.root("chat.bot", {"session.id": "overnight"}, status=status)
        send(trace)
    page.goto(f"{server.url}/sessions?q=overnight&since=48h&until=24h")
    row = page.locator("tbody tr")
    expect(row.locator(".numeric")).to_have_text("4")
    expect(row.get_by_role("img")).to_have_accessible_name("Success")
