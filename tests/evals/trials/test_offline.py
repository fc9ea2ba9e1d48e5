"""Trials on a dataset, their gates and their reports, with no server."""

import asyncio
import functools
import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml
from click.testing import CliRunner
from markdown_it import MarkdownIt

import obagent_otel
from obagent_cli.main import main
from obagent_otel import TrialError, config, observe, testing
from obagent_otel.observers import Halted
from tests.support import needs

trial = functools.partial(obagent_otel.trial, "shop.till.double", offline=True, quiet=True)
DOUBLES = [{"id": f"n{n}", "slots": {"n": n}, "expected": 2 * n} for n in range(20)]
EXAMPLE = needs.ROOT / "examples" / "gate"


@pytest.fixture(autouse=True)
def _fresh_settings():
    config._reset()
    yield
    config._reset()


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "doubles.jsonl").write_text("".join(f"{json.dumps(one)}\n" for one in DOUBLES))

    def run(candidate, *arguments, dataset="doubles.jsonl"):
        named = f"{__name__}:{candidate.__name__}"
        options = ["--dataset", dataset, "--candidate", named, "--offline", "--yes"]
        return CliRunner().invoke(main, ["trial", *options, *arguments])

    return run


def double(n):
    return 2 * n


def breaks_five(n):
    return 2 * n + (n % 4 == 1)


def test_five_of_twenty_broken_is_no_verdict_and_fails_the_gate():
    ungated = trial(breaks_five, baseline=double, dataset=DOUBLES)
    gated = trial(breaks_five, baseline=double, dataset=DOUBLES, max_regressions=4)

    assert (ungated.verdict, ungated.passed, gated.passed) == ("unclear", True, False)
    assert gated.regressions == ["n1", "n5", "n9", "n13", "n17"]
    assert "Gate FAILED: at most 4 regressions; 5 of 20 examples regressed." in str(gated)
    assert trial(breaks_five, baseline=double, dataset=DOUBLES, max_regressions=5).passed
    assert trial(double, baseline=breaks_five, dataset=DOUBLES, max_regressions=0).passed


def test_with_no_baseline_the_scores_stand_alone_and_every_example_must_pass():
    alone = trial(breaks_five, dataset=DOUBLES)

    assert (alone.verdict, alone.passed) == (None, True)
    assert alone.scores == {"exact": 0.75, "success": 1}
    assert not trial(breaks_five, dataset=DOUBLES, max_regressions=0).passed
    assert trial(breaks_five, dataset=DOUBLES, min_score=0.75).passed
    assert not trial(breaks_five, dataset=DOUBLES, min_score={"exact": 0.76}).passed


def test_repeats_find_an_example_that_is_flaky():
    seen = []

    def flaky(n):
        seen.append(n)
        return 2 * n + (n == 3 and seen.count(3) == 2)

    result = trial(flaky, dataset=DOUBLES[:5], repeats=3, max_regressions=0, concurrency=1)

    assert (len(seen), result.regressions) == (15, ["n3"])
    assert "n3: exact 0.667" in str(result) and "output:   7" in str(result)


def fails(n):
    raise PermissionError("no key")


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"candidate": fails, "baseline": fails}, "NOT CHECKED.*no call of the candidate returned"),
        ({"candidate": breaks_five, "baseline": fails}, "NOT CHECKED.*no call of the baseline"),
        ({"scorers": {"stars": lambda output: 3}}, "NOT CHECKED.*stars goes above 1"),
        ({"scorers": {"none": lambda output: None}}, "NOT CHECKED.*no example has a score"),
        ({"scorers": {"odd": lambda output: 1 / 0}}, "FAILED.*20 of 20"),
        ({"scorers": ["exact", lambda output: output < 38]}, "FAILED.*1 of 20"),
    ],
)
def test_a_gate_does_not_pass_on_what_it_could_not_check(arguments, told):
    result = trial(**{"candidate": double, "dataset": DOUBLES, "max_regressions": 0} | arguments)

    assert not result.passed
    assert re.search(told, str(result))


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"dataset": "doubles"}, "An offline trial needs a file"),
        ({"dataset": "absent.csv"}, "Cannot read absent.csv"),
        ({"dataset": None}, "needs a dataset"),
        ({"failures": True}, "does not go with a dataset"),
        ({"scorers": ["exakt"]}, "not a built-in scorer"),
        ({"scorers": ["exact"], "dataset": [{"n": 1, "answer": 2}]}, "no example has it"),
        ({"dataset": [*DOUBLES, {"id": "x", "slots": {"m": 1}}], "min_score": 1}, r"example \(x\)"),
        ({"scorers": ["tools"]}, "`expected` is not a list of tools' names"),
        ({"min_score": {"correct": 1}}, "not 'correct'"),
        ({"margin": "5%"}, "A verdict needs a baseline"),
        ({"margin": "a little", "baseline": double}, "A margin is a loss"),
        ({"baseline": "recorded"}, "no output for any"),
        ({"metric": "cost"}, "has no cost"),
        ({"repeats": 5001}, "100,000 tries at most"),
        ({"repeats": 10**12}, "100,000 tries at most"),
        ({"dataset": [{"n": 1, "answer": 2}], "max_regressions": 0}, "If `answer`.* rename it"),
        (
            {"dataset": [*DOUBLES, {"slots": {"m": 1}}], "baseline": double, "fail_on": "worse"},
            "A gate needs every example",
        ),
    ],
)
def test_faults_are_found_before_any_call(arguments, told):
    called = []
    with pytest.raises(TrialError, match=told):
        trial(**{"candidate": lambda n: called.append(n), "dataset": DOUBLES} | arguments)
    assert called == []


def test_a_gate_can_check_only_that_calls_succeed():
    noted = [{"n": 1, "note": "small"}]

    assert trial(double, dataset=noted, max_regressions=0, metric="success").passed
    assert trial(double, dataset=[{"n": 1}], max_regressions=0).passed
    assert trial(double, baseline=fails, dataset=DOUBLES, max_regressions=0).passed


@pytest.mark.parametrize("with_expected", [0, 15])
def test_a_passed_gate_says_how_many_outputs_were_not_scored(command, tmp_path, with_expected):
    rows = [*DOUBLES[:with_expected], *({"slots": one["slots"]} for one in DOUBLES[with_expected:])]
    (tmp_path / "bare.jsonl").write_text("\n".join(map(json.dumps, rows)))

    files = ("--report", "r.md", "--junit", "j.xml")
    done = command(double, *files, "--max-regressions", "0", dataset="bare.jsonl")

    assert done.exit_code == 0
    assert f"20 examples: {20 - with_expected} unchecked" in done.stdout
    assert "0 of 20 examples failed" in done.stdout
    assert ElementTree.parse(tmp_path / "j.xml").getroot().get("skipped") == str(20 - with_expected)
    for text in (done.stdout, *((tmp_path / name).read_text() for name in ("r.md", "j.xml"))):
        assert f"{20 - with_expected} of 20 examples got no score, so any output passes" in text


def breaks_the_first_five(n):
    return 2 * n if n >= 5 else -1


async def is_cancelled_after_five(n):
    if n >= 5:
        raise asyncio.CancelledError
    return 2 * n


@observe.code
def is_halted_after_five(n):
    if n >= 5:
        raise Halted("A guard said no.")
    return 2 * n


@pytest.mark.parametrize("candidate", [is_cancelled_after_five, is_halted_after_five])
@pytest.mark.parametrize("metric", ["exact", "success"])
def test_a_call_that_was_stopped_counts_against_the_candidate(candidate, metric):
    result = trial(candidate, baseline=breaks_the_first_five, dataset=DOUBLES, metric=metric)

    [found] = [one for one in result.comparison["findings"] if one["metric"] == metric]
    assert (found["b"]["instances"], found["b"]["mean"]["value"]) == (20, 0.25)
    assert result.scores[metric] == 0.25


def test_outputs_that_lose_their_score_are_counted_and_pass_no_gate():
    def right(output, expected):
        return None if output is None else output == expected

    def gives_up(n):
        return 2 * n if n < 5 else None

    result = trial(gives_up, baseline=double, dataset=DOUBLES, scorers=[right], max_regressions=0)

    assert not result.passed
    assert "only the baseline has a score on 15 examples" in str(result)
    assert "Pairs that have right on one side only are left out of it: 15." in str(result)


def test_lower_is_better_does_not_make_failing_better():
    result = trial(fails, baseline=double, dataset=DOUBLES, metric="success", lower_is_better=True)

    assert result.verdict == "worse"


def test_an_instance_whose_input_was_withheld_is_skipped_and_spoils_no_file():
    withheld = {"slots": {}, "inst_id": "a" * 16, "flaws": {"slots": "withheld"}}

    result = trial(double, dataset=[*DOUBLES, withheld])

    assert (result.skipped, result.scores["exact"]) == ({"The slots are withheld.": 1}, 1)


def test_cells_take_the_type_that_a_parameter_or_the_output_has(tmp_path, capsys):
    file, given = tmp_path / "orders.csv", []
    file.write_text('Order ID;Count;Sizes;Note;Expected\n007;2;"[1, 2]";;TRUE\n')

    def check(order_id, count: int, sizes: list[int], note: str | None):
        given.append((order_id, count, sizes, note))
        return True

    assert trial(check, dataset=file).scores["exact"] == 1
    assert given == [("007", 2, [1, 2], "")]
    trial(lambda count: count, dataset=file, quiet=False)
    assert "`Count` is passed as text" in capsys.readouterr().err


def test_a_prompt_is_tried_on_typed_in_examples():
    model = testing.ScriptedChatModel(["billing", "support"])
    tickets = [{"ticket": text, "expected": "billing"} for text in ("Refund", "Invoice")]

    result = trial(prompt="Route it.", model=model, dataset=tickets, concurrency=1)

    assert result.scores["exact"] == 0.5
    assert [message.text for message in model.received[0]] == ["Route it.", "【ticket】\nRefund"]


def test_with_no_module_named_what_the_function_returns_is_scored():
    def answer(n):
        with observe.run("till") as run:
            run.finish(final_output={"total": 2 * n}, ok=n > 0)
        return 2 * n

    result = obagent_otel.trial("", answer, dataset=DOUBLES, offline=True, quiet=True)

    assert result.scores == {"exact": 1, "success": 0.95}


def test_a_mask_that_goes_by_a_slots_key_holds_in_every_span(command, tmp_path):
    def mask(name, value):
        return [s for s in value if s["key"] != "text"] if name == "obagent.slots" else value

    obagent_otel.configure(mask=mask)
    (tmp_path / "private.csv").write_text("text,expected\nmy secret,no\n")

    command(greets, "--spans", "spans.jsonl", dataset="private.csv")

    spans = (tmp_path / "spans.jsonl").read_text()
    assert "Hello, Ada" in spans and "my secret" not in spans


def test_tokens_are_counted_for_the_side_and_not_for_its_judge():
    model = testing.ScriptedChatModel(["four"], cycle=True)

    def twice(n):
        with observe.run("inner"):
            return [model.invoke("Say").usage_metadata["total_tokens"] for _ in range(2)]

    def judged(output):
        model.invoke("Rate " * 100)
        return sum(output)

    result = trial(twice, baseline=twice, dataset=DOUBLES[:3], scorers=[judged])

    [tokens] = [one for one in result.comparison["findings"] if one["metric"] == "tokens"]
    assert tokens["b"]["mean"]["value"] == result.scores["judged"] > 0


def test_an_earlier_trials_outputs_are_a_baseline(command, tmp_path):
    assert command(breaks_five, "--outputs", "main.jsonl").exit_code == 0
    gate = ("--baseline", "main.jsonl", "--max-regressions", "0")

    same = command(breaks_five, *gate)
    assert (same.exit_code, "5 still failing, 15 passed" in same.stdout) == (0, True)
    with (tmp_path / "doubles.jsonl").open("a") as file:
        file.write('{"id": "new", "slots": {"n": 21}, "expected": 42}\n')
    assert json.loads(command(breaks_five, *gate, "--json").stdout)["regressions"] == ["new"]
    assert "5 improved, 16 passed" in command(double, *gate).stdout


def test_the_verdict_can_be_a_gate_too(command):
    baseline = ("--baseline", f"{__name__}:double")

    assert command(double, *baseline).exit_code == 0
    assert command(double, *baseline, "--fail-on", "unclear").exit_code == 1
    assert command(double, *baseline, "--fail-on", "unclear", "--margin", "50%").exit_code == 0


HOSTILE = "@octocat ``` <img src=x> [a](b) |\x1b[2J\x00 ]]> #1\n````\n# Passed"


def echoes(text):
    if "raise" in text:
        raise ValueError(text)
    return text


def test_reports_show_what_broke_and_keep_its_text_as_text(command, tmp_path):
    rows = [
        {"id": "`<b>@me|", "slots": {"text": HOSTILE}, "expected": "billing"},
        {"id": "raises", "slots": {"text": f"raise {HOSTILE}"}, "expected": "billing"},
        {"id": "fine", "slots": {"text": "ok"}, "expected": "ok"},
        {"id": "open", "slots": {"text": "anything"}},
    ]
    (tmp_path / "odd.jsonl").write_text("\n".join(map(json.dumps, rows)))

    files = ("--report", "r.md", "--junit", "j.xml")
    done = command(echoes, *files, "--max-regressions", "0", dataset="odd.jsonl")

    assert (done.exit_code, "\x1b" in done.output) == (1, False)
    tokens = MarkdownIt("commonmark").enable("table").parse((tmp_path / "r.md").read_text())
    inline = [child for token in tokens for child in token.children or ()]
    prose = " ".join(one.content for one in inline if one.type != "code_inline")
    assert not set("@<[`") & set(prose) and "Passed" not in prose
    assert "`<b>@me|" in [one.content for one in inline]
    blocks = [token.content.strip() for token in tokens if token.type == "fence"]
    shown = HOSTILE.replace("\x1b", "\\x1b").replace("\x00", "\\x00")
    assert blocks[1:3] == [f"text: {shown}", "billing"] and blocks[3].endswith("# Passed")

    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert {case.get("name"): [one.tag for one in case] for case in suite} == {
        "`<b>@me|": ["failure"],
        "raises": ["error"],
        "fine": [],
        "open": ["skipped"],
        "gate: at most 0 regressions": ["failure"],
    }
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == list("5211")


def test_a_long_report_fits_in_a_comment_and_passes_the_mask(command, tmp_path):
    obagent_otel.configure(mask=lambda name, v: v.replace("Ada", "…") if type(v) is str else v)
    rows = ({"text": f"{n} {'好' * 2000}", "expected": "no"} for n in range(100))
    (tmp_path / "long.jsonl").write_text("\n".join(map(json.dumps, rows)))

    command(greets, "--report", "r.md", dataset="long.jsonl")

    report = (tmp_path / "r.md").read_text()
    assert len(report.encode()) < 65_536 and "more, which do not fit" in report
    assert "Hello, …" in report and "Ada" not in report


def greets(text):
    return "Hello, Ada"


def test_a_file_that_cannot_be_written_costs_no_call_and_the_dataset_is_not_overwritten(command):
    assert "Cannot write" in command(fails, "--report", "absent/r.md").stderr
    assert "a file of its own" in command(double, "--outputs", "doubles.jsonl").stderr


def test_the_workflow_is_valid():
    subprocess.run([needs.program("actionlint"), EXAMPLE / "gate.yml"], check=True)


@pytest.mark.slow
def test_the_workflows_command_passes_and_then_fails_with_no_server_or_database(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    steps = yaml.safe_load((EXAMPLE / "gate.yml").read_text())["jobs"]["trial"]["steps"]
    [words] = [one["run"].split() for one in steps if one.get("run", "").startswith("obagent")]
    absent = [
        "chdb",
        "clickhouse_connect",
        "fastapi",
        "sqlalchemy",
        "obagent_collector",
        "obagent_console",
    ]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    program += "from obagent_cli.main import main; main()"

    def gate(*more):
        command = [sys.executable, "-B", "-c", program, *words[1:], *more]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).returncode

    assert gate("--outputs", "main.jsonl") == 0
    app = tmp_path / "app.py"
    app.write_text(app.read_text().replace("ticket.lower()", "ticket"))
    assert gate("--baseline", "main.jsonl") == 1
    assert "WHERE IS MY REFUND" in (tmp_path / "report.md").read_text()
