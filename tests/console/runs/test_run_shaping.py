"""What a run's page makes of its rows: failures, wrappers, new messages and the conversation."""

import pytest

from obagent_console.run.board import Board, BoardQuery
from obagent_console.run.context_diff import known_positions
from obagent_console.run.disclosure import Disclosure
from obagent_console.run.loading import LoadedRun
from obagent_console.run.messages import Message
from obagent_console.run.values import ValueRenderer
from tests.console.runs.rows import Rows, at, flow
from tests.support.spans import message


def board_of(rows, **address):
    return Board(LoadedRun(rows.flat, "r"), BoardQuery(**address), Disclosure())


def raising(text, kind="ValueError"):
    return {"status": "failed", "error_type": kind, "error": text}


def failed_run(text):
    rows = Rows(root="", root_inst_id="root", status="failed")
    rows.module("root", None, seconds=10, **raising(text))
    return rows


def handled_then_raised(rows):
    rows.module("raiser", "root", **raising("fatal"))
    rows.node("handled", "raiser", **raising("fatal: timed out"))


def two_branches(rows):
    rows.module("other", "root", group="g", **raising("another"))
    rows.module("raiser", "root", group="g", start=1, **raising("fatal"))


def retry_beside(rows):
    rows.module("raiser", "root", group="g", **raising("fatal"))
    rows.module("retried", "root", group="g", start=1, **raising("flaky"))
    rows.module("again", "root", seq=1, start=2)


def cleaning_up(rows):
    rows.module("outer", "root", **raising("fatal"))
    rows.node("raiser", "outer", **raising("fatal"))
    rows.node("finally", "outer", seq=1, start=1)


def attempts_alike(rows):
    rows.node("attempt", "root", **raising("fatal"))
    rows.node("raiser", "root", seq=1, start=1, **raising("fatal"))


def marked_but_not_repeated(rows):
    rows.module("outer", "root", status="failed")
    rows.node("raiser", "outer", **raising("ValueError: fatal", kind=""))


@pytest.mark.parametrize(
    "shape",
    [
        handled_then_raised,
        two_branches,
        retry_beside,
        cleaning_up,
        attempts_alike,
        marked_but_not_repeated,
    ],
)
def test_the_fatal_failure_is_where_the_runs_own_error_was_raised(shape):
    shape(rows := failed_run("fatal"))
    tree = rows.tree()
    assert tree.fatal_failure().id == "raiser"
    assert "raiser" in [box.id for box in tree.failures()]


def test_an_error_that_the_root_raised_itself_is_its_own():
    rows = failed_run("fatal")
    rows.node("handled", "root", **raising("timed out"))
    assert rows.tree().fatal_failure().id == "root"


def test_what_a_tool_started_stands_in_it_also_behind_plain_spans():
    rows = Rows()
    rows.node("tool", "root")
    rows.context("request", "root", "tool")
    rows.module("agent", "root", seq=1, start=1)
    rows.node("call", "root", seq=2, start=2, type="llm")
    rows.module("after", "root", seq=3)
    rows.flat.parents = {"agent": "request", "call": "tool", "after": "unknown"}
    tree = rows.tree()
    assert flow(tree.root) == [["tool"], ["after"]]
    assert flow(tree.boxes["tool"]) == [["request"], ["agent"], ["call"]]


def test_only_a_node_that_passes_on_its_call_reads_as_that_call():
    rows, answer = Rows(), [message("assistant", "7")]
    for seq, (name, more) in enumerate(
        {
            "passes": {"output": {"messages": answer}},
            "parses": {"output": {"score": 7}},
            "declared": {"declared": True},
            "raises": raising("after the call"),
        }.items()
    ):
        rows.module(name, "root", seq=seq, **more)
        rows.node(f"{name}-call", name, type="llm", output=answer)
    board = board_of(rows)
    shown = [board.arranged.inner(box).id for box in board.tree.root.children()]
    assert shown == ["passes-call", "parses", "declared", "raises"]


def test_middleware_is_folded_only_where_it_is_known_to_have_given_nothing():
    rows = Rows()
    steps = [
        ("A.before_model", {}),
        ("B.before_model", {"output": {}}),
        ("C.before_model", {"output": {"summary": "so far"}}),
        ("D.after_model", {"withheld": True}),
        ("send_mail", {}),
    ]
    for seq, (name, more) in enumerate(steps):
        rows.module(name[0], "root", seq=seq, title=name, **more)
    board = board_of(rows)
    arranged = [[box.id for box in step] for step in board.arranged.steps(board.tree.root)]
    assert arranged == [["A", "B"], ["C"], ["D"], ["s"]]
    assert [box.id for box in board.tree.order if board.arranged.is_idle(box)] == ["A", "B"]


@pytest.mark.parametrize(
    ("before", "context", "new"),
    [
        ("abc", "abcde", "de"),
        ("abcdef", "cdefg", "g"),
        ("yk", "ky", "y"),
        ("qabcd", "qcde", "e"),
        ("abcdef", "Sefg", "Sg"),
        ("abc", "xyz", "xyz"),
    ],
    ids=["grown", "slid", "said again", "pinned question", "summarized", "unrelated"],
)
def test_only_what_a_history_did_not_have_is_new(before, context, new):
    known = known_positions(before, context)
    assert "".join(said for place, said in enumerate(context) if place not in known) == new


def asking(*ids, name="look"):
    parts = [{"type": "tool_call", "id": id_, "name": name, "arguments": {"n": id_}} for id_ in ids]
    return {"role": "assistant", "parts": parts}


def result(call_id, response):
    part = {"type": "tool_call_response", "id": call_id, "response": response}
    return {"role": "tool", "parts": [part]}


def call(rows, node_id, caller, seq, context, answer, **more):
    rows.node(node_id, caller, seq, start=seq, type="llm", input=context, output=[answer], **more)


def test_every_result_of_parallel_tools_is_new_though_the_prompt_changed():
    rows, user, asked = Rows(), message("user", "Go"), asking(*"123456")
    results = [result(number, f"r{number}") for number in "123456"]
    call(rows, "one", "root", 0, [message("system", "It is 9:00"), user], asked)
    later = [message("system", "It is 9:01"), user, asked, *results]
    call(rows, "two", "root", 1, later, message("assistant", "Done"))
    facts = board_of(rows).facts
    news = facts.model_call(facts.tree.boxes["two"].row).unfolded
    assert [item.gist for item in news] == ["It is 9:01", "r1", "r2", "r3", "r4", "r5", "r6"]


def transcript(board, top=None):
    talk, lines = board.conversation, []
    for entry in talk.entries(top or board.focus):
        if entry.kind == "call":
            turn = talk.turn(entry.box)
            lines += [f"{item.role}: {item.text}" for item in turn.new + turn.replies if item.text]
            lines += [(use.tool and use.tool.id, use.result) for use in turn.uses]
        else:
            lines.append({f"{entry.kind} {entry.box.id}": transcript(board, entry.box)})
    return lines


def test_a_result_stands_with_its_call_whether_or_not_a_span_ran_it():
    rows, user, asked = Rows(), message("user", "Go"), asking("a", "b", "c")
    call(rows, "one", "root", 0, [user], asked)
    # With no ids, and in another order than they were asked for.
    rows.node("second", "root", 1, name="look", input={"n": "b"}, output="raw b")
    rows.node("first", "root", 2, name="look", input={"n": "a"}, output="raw a")
    context = [user, asked, result("c", "C"), result("b", "B"), result("z", "unasked")]
    call(rows, "two", "root", 3, context, message("assistant", "Done"))
    board = board_of(rows)
    assert transcript(board) == [
        "user: Go",
        ("first", "raw a"),
        ("second", "B"),
        (None, "C"),
        "assistant: Done",
    ]
    assert [item.gist for item in board.conversation.turn(board.tree.boxes["two"]).new] == [
        "unasked"
    ]


def test_a_history_is_said_once_across_agents_and_around_another_call():
    rows = Rows()
    said = [message(("user", "assistant")[n % 2], f"m{n}") for n in range(6)]
    for seq, name in enumerate(["triage", "shipping"]):
        rows.module(name, "root", seq=seq, kind="agent")
    call(rows, "one", "triage", 0, said[:1], said[1])
    call(rows, "two", "shipping", 0, said[:3], said[3])
    rows.module("guard", "shipping", seq=1, kind="agent")
    call(rows, "check", "guard", 0, [message("user", "Safe?")], message("assistant", "Yes"))
    call(rows, "three", "shipping", 2, said[:5], said[5])
    lines = [f"{item['role']}: m{n}" for n, item in enumerate(said)]
    nested = {"group guard": ["user: Safe?", "assistant: Yes"]}
    assert transcript(board_of(rows)) == [*lines[:4], nested, *lines[4:]]


def test_a_run_is_titled_by_this_turns_message_and_not_by_its_history():
    rows = Rows()
    history = [message("user", "Hello"), message("assistant", "Hi"), message("user", "Any tea?")]
    call(rows, "one", "root", 0, history, message("assistant", "Plenty."))
    board = board_of(rows)
    assert (board.title, board.exchange.answer.text) == ("Any tea?", "Plenty.")


def test_an_embedding_is_no_part_of_a_conversation():
    rows, said = Rows(), [message(("user", "assistant")[n % 2], f"m{n}") for n in range(4)]
    for seq in (0, 2, 4):
        chunk = [message("user", "a chunk")]
        rows.node(f"embed{seq}", "root", seq, type="llm", is_embedding=True, input=chunk)
    call(rows, "one", "root", 1, said[:1], said[1])
    call(rows, "two", "root", 3, said[:3], said[3])
    board = board_of(rows)
    assert (board.title, board.exchange.answer.text) == ("m0", "m3")
    assert transcript(board) == ["user: m0", "assistant: m1", "user: m2", "assistant: m3"]


def test_a_failed_run_has_no_answer_though_a_step_had_an_output():
    rows = failed_run("fatal")
    rows.flat.run.error = "fatal"
    rows.module("step", "root", output="half")
    assert board_of(rows).exchange.answer is None


def test_a_lost_runs_timeline_lasts_until_it_was_last_heard_from():
    rows = Rows(root="", root_inst_id="root", status="lost")
    rows.module("root", None, status="lost", duration_ms=None)
    rows.node("hung", "root", start=10, status="lost")
    rows.flat.heard_at = at(50)
    board = board_of(rows)
    hung = board.tree.boxes["hung"]
    assert (board.timeline.bar(hung), board.timeline.least_ms(hung)) == ((20, 80), 40_000)


@pytest.mark.parametrize(
    "text",
    [
        "Data: revenue rose in Q1, then it fell for the rest of the year, as the tables show us.",
        "data:1,2,3," + "4," * 60,
        "data:image/png;base64,AAAA is how such an address begins, and this is a sentence on it.",
    ],
)
def test_words_that_begin_like_a_data_address_are_shown_whole(text):
    assert f">{text}<" in ValueRenderer().value("k", text)


@pytest.mark.parametrize("renderer", ["text", "json", "code", "list", "table", "image"])
@pytest.mark.parametrize(
    "value", [list(range(12)), [{"n": n} for n in range(12)], ["https://a.example/"] * 12]
)
def test_a_shortened_list_says_how_much_is_left_out(renderer, value):
    assert "… 2 more" in ValueRenderer(Disclosure()).using("k", value, renderer, {}).striptags()


def test_a_modules_preview_drops_markdown_too():
    rows = Rows()
    rows.module("writer", "root", output="It comes on **Thursday**.")
    board = board_of(rows)
    assert board.preview(board.tree.boxes["writer"]) == "It comes on Thursday."


def test_a_preview_drops_markdown_and_keeps_arithmetic():
    text = "## Sum\nIt is **24**, from 2*3*4 and not 2**3**4, in __init__."
    assert (
        Message(message("assistant", text)).gist
        == "Sum\nIt is 24, from 2*3*4 and not 2**3**4, in __init__."
    )


@pytest.mark.parametrize(("query", "found"), [("42", ["b" * 16]), ("aaaaaa42", ["aaaaaa42" * 2])])
def test_a_short_search_does_not_match_span_ids(query, found):
    rows = Rows()
    rows.node("aaaaaa42" * 2, "root", output="nothing")
    rows.node("b" * 16, "root", seq=1, output="order 42")
    assert [hit.box.id for hit in board_of(rows, q=query).hits] == found
