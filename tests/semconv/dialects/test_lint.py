import gzip
import json

import pytest
from click.testing import CliRunner

from obagent_cli.commands import lint
from obagent_cli.main import main
from obagent_semconv import otlp_json
from tests.semconv.dialects.recordings import FOLDER, NAMES
from tests.support.spans import Trace


@pytest.fixture
def run(tmp_path):
    def run(content, *flags, name="spans"):
        (tmp_path / name).write_bytes(content)
        return CliRunner().invoke(main, ["lint", str(tmp_path / name), *flags])

    return run


@pytest.fixture
def problems(run):
    def problems(*traces):
        done = run(b"\n".join(otlp_json.dumps(trace.request()) for trace in traces), "--json")
        found = json.loads(done.output)["problems"]
        assert done.exit_code == (1 if found else 0)
        return [f"{problem['attribute']} {problem['message']}" for problem in found]

    return problems


def misspelt():
    trace = Trace()
    for _ in range(3):
        trace.span("分诊", None, {"obagent.modul_key": "a.b"})
    return trace.request()


def indented(request):
    return json.dumps(json.loads(otlp_json.dumps(request)), indent=2).encode()


FORMS = {
    "protobuf": lambda request: request.SerializeToString(),
    "packed.gz": lambda request: gzip.compress(request.SerializeToString()),
    "lines, repeated": lambda request: (otlp_json.dumps(request) + b"\n") * 2,
    "indented, after a blank line": lambda request: b"\n" + indented(request),
    "saved on Windows": lambda request: b"\xef\xbb\xbf" + indented(request).replace(b"\n", b"\r\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_mistake_is_told_once_with_its_place_in_any_form_of_file(form, run):
    request = misspelt()
    span = request.resource_spans[0].scope_spans[0].spans[0]
    done = run(FORMS[form](request), name=form)
    assert done.exit_code == 1
    assert done.output.splitlines() == [
        "No dialect: 3 spans",
        "obagent.modul_key is not a known attribute; did you mean obagent.module_key?",
        f'  in "分诊" (span {span.span_id.hex()} of trace {span.trace_id.hex()}), and 2 more',
        "3 problems in 3 spans, with 0 modules declared.",
    ]


def test_a_sound_run_has_no_problems_even_while_it_is_running():
    trace = Trace()
    root = trace.root()
    for key in ("a.left", "a.right"):
        trace.marker(trace.module(key, root, seq=0, fanout_group="g", structure={"model": "m"}))
    trace.llm(root)
    trace.marker(root)
    trace.spans.remove(root)
    done = CliRunner().invoke(main, ["lint", "-"], input=trace.request().SerializeToString())
    assert (done.exit_code, done.output) == (
        0,
        "obagent: 6 spans, with 1 model call\nNo problems in 6 spans, with 3 modules declared.\n",
    )


def test_what_other_producers_send_has_no_problems():
    for name in NAMES:
        done = CliRunner().invoke(main, ["lint", str(FOLDER / name)])
        assert done.exit_code == 0, done.output


MISTAKES = {
    "obagent.caller names no span": lambda t, root: t.span("x", root, caller="ab" * 8),
    "obagent.caller names a span that is not a module": lambda t, root: t.span(
        "x", root, caller=t.span("GET", root).id
    ),
    "obagent.caller names the span itself": lambda t, root: t.span(
        "x", root, span_id="cd" * 8, caller="cd" * 8
    ),
    "obagent.caller names a module of another run": lambda t, root: t.llm(root, run_id="e" * 32),
    "obagent.run_root is on two spans": lambda t, root: t.root(),
    "obagent.seq is taken": lambda t, root: [t.llm(root, seq=0) for _ in range(2)],
    "obagent.fanout_group is on spans whose": lambda t, root: [
        t.llm(root, fanout_group="g") for _ in range(2)
    ],
    "obagent.fingerprint is the same for two": lambda t, root: [
        t.module("a.b", root, fingerprint="v1", structure={"model": model}) for model in "xy"
    ],
    "obagent.module_key seems to hold an id": lambda t, root: t.module(f"a.{t.id}", root),
    "obagent.slots has no effect without": lambda t, root: t.span("x", root, slots={"a": 1}),
    "obagent_module_key is ignored": lambda t, root: t.span("x", root, {"obagent_module_key": "a"}),
    "obagent.module_key has no effect on the resource": lambda t, root: t.span(
        "x", root, resource={"obagent.module_key": "a"}
    ),
    "spanId must be 8 bytes": lambda t, root: t.span("x", root, span_id="00" * 8),
    "droppedAttributesCount": lambda t, root: setattr(root.proto, "dropped_attributes_count", 1),
}


@pytest.mark.parametrize("expected", MISTAKES)
def test_each_mistake_is_found_and_nothing_else(expected, problems):
    trace = Trace()
    MISTAKES[expected](trace, trace.root())
    [found] = problems(trace)
    assert found.startswith(expected)


def test_a_run_id_may_not_be_in_two_traces(problems):
    first, second = Trace(), Trace()
    first.root()
    second.root(run_id=first.id)
    assert problems(first, second) == [
        "obagent.run_id is used in another trace too; a run lies within one"
    ]


def test_ids_that_are_not_hex_and_a_file_with_no_spans_are_problems(run):
    span = {"traceId": "trace-1", "spanId": "span-1"}
    done = run(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode())
    assert (done.exit_code, "must be hex digits" in done.output) == (1, True)
    done = run(b"")
    assert (done.exit_code, "holds no spans" in done.output) == (1, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (misspelt().SerializeToString()[:-5], "cut short"),
        (otlp_json.dumps(misspelt())[:-5], "cut short"),
        (otlp_json.dumps(misspelt()).decode().encode("utf-16"), "not UTF-8"),
        (b'{"name": "span", "context": {}}', "not OTLP"),
    ],
    ids=["protobuf", "JSON", "UTF-16", "console exporter"],
)
def test_a_file_that_cannot_be_read_exits_2_and_names_the_cause(content, cause, run):
    done = run(content)
    assert (done.exit_code, cause in done.output) == (2, True)


def test_a_file_that_expands_past_the_limit_is_refused(run, monkeypatch):
    monkeypatch.setattr(lint, "_MAX_BYTES", 1 << 20)
    done = run(gzip.compress(b" " * (2 << 20)), name="spans.gz")
    assert (done.exit_code, "over 1 MiB" in done.output) == (2, True)


def test_a_spans_name_cannot_act_on_the_terminal(run):
    trace = Trace()
    trace.span("\x1b[2J\u202e", None, {"obagent.\x1b[2J": 1})
    for flags in ([], ["--json"]):
        output = run(trace.request().SerializeToString(), *flags).output
        assert "[2J" in output
        assert not {"\x1b", "\u202e"} & set(output)


def test_it_says_which_dialect_read_how_many_spans_and_what_they_lack(run):
    content = (FOLDER / "frameworks/google-adk-default.pb.gz").read_bytes()
    done = run(content, name="spans.gz")
    assert done.exit_code == 0
    assert done.output.splitlines() == [
        "Google ADK: 7 spans, with 2 model calls, 2 tool calls",
        "  modules: demo_agent",
        "  missing from 2 spans: the messages sent",
        "  missing from 2 spans: the reply",
        "  missing from 2 spans: the arguments",
        "  missing from 1 span: the result",
        "  it sends more with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY",
        "No problems in 7 spans, with 0 modules declared.",
    ]


def test_it_counts_the_spans_that_look_like_calls_and_that_no_dialect_reads(run):
    trace = Trace()
    trace.span("ask", trace.span("GET /"), {"acme.prompt_tokens": 5})
    [tally] = json.loads(run(otlp_json.dumps(trace.request()), "--json").output)["dialects"]
    assert (tally["dialect"], tally["spans"], tally["missing"]) == ("No dialect", 2, {"dialect": 1})
