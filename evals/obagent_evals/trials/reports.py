"""A finished trial as lines for a terminal, as Markdown for a pull request, and as JUnit XML."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final, NamedTuple
from xml.etree import ElementTree

from obagent_evals import formats
from obagent_evals.datasets.examples import Example
from obagent_evals.scorers import answer_of
from obagent_evals.terminal import sanitize, sanitize_lines, table
from obagent_evals.trials.gates import Check
from obagent_evals.trials.results import STATES, SUCCESS, ExampleResult, Result, Scoreboard, label
from obagent_otel._plural import counted
from obagent_semconv import json_text

# GitHub refuses a comment of more than 65,536 characters.
_MAX_MARKDOWN_CHARS: Final = 60_000
_VALUE_CHARS: Final = 1_000
_SHOWN_IN_TERMINAL: Final = 10
_MARKS: Final = {True: "passed", False: "FAILED", None: "NOT CHECKED"}
_WHY_SKIPPED: Final = {
    "failing": "It fails in the baseline too.",
    "unchecked": "It has no score, so its output was not checked.",
}


class TrialSummary(NamedTuple):
    """`title` names the module and the dataset, and `verdict` is the comparison's, in words."""

    title: str
    trial_id: str
    url: str
    examples: Mapping[str, Example]
    board: Scoreboard
    checks: Sequence[Check]
    verdict: Sequence[str]
    notes: Sequence[str]
    skipped: Mapping[str, str]
    # 1 for a finding, and 2 where the trial cannot tell what it was asked.
    exit_code: int


def score_lines(board: Scoreboard) -> list[str]:
    rows = [[name, b, f"of {counted(count, 'example')}"] for name, _a, b, count in _means(board)]
    return [f"  {line}" for line in table(rows)]


def example_lines(summary: TrialSummary) -> list[str]:
    lines = [_tally(summary.board)]
    regressed = _regressed(summary.board)
    for entry in regressed[:_SHOWN_IN_TERMINAL]:
        lines.append(f"  {entry.example_id}: {_causes(entry)}")
        for name, text in _parts(entry, summary.examples[entry.example_id]):
            lines.append(f"    {name + ':':<10}{formats.shorten(' '.join(text.split()), 86)}")
    if len(regressed) > _SHOWN_IN_TERMINAL:
        lines.append(f"  … and {len(regressed) - _SHOWN_IN_TERMINAL:,} more")
    return lines


def gate_lines(checks: Sequence[Check]) -> list[str]:
    return [f"Gate {_MARKS[one.passed]}: {one.gate}; {one.finding}." for one in checks]


def markdown(summary: TrialSummary) -> str:
    """Whatever a user or a model wrote is in code, where no link, mention or tag has any effect."""
    board = summary.board
    mark = ("✅ " * bool(summary.checks), "❌ ", "⚠️ ")[summary.exit_code]
    lines = [f"### {mark}Trial of {_code(summary.title)}", "", _tally(board), ""]
    for one in summary.checks:
        finding = _code(f"{one.gate}; {one.finding}")
        lines += [f"**Gate {_MARKS[one.passed].lower()}:** {finding}", ""]
    rows = [["", "Baseline", "Candidate", "Examples"], ["---", "--:", "--:", "--:"]]
    rows += [[_code(name).replace("|", "\\|"), a, b, f"{n:,}"] for name, a, b, n in _means(board)]
    lines += [
        f"| {' | '.join(row if board.has_baseline else [row[0], *row[2:]])} |" for row in rows
    ]
    if said := [*summary.verdict, *summary.notes]:
        lines += ["", _block("\n".join(said), 4 * _VALUE_CHARS)]
    regressed, size = _regressed(board), sum(map(len, lines))
    for shown, entry in enumerate(regressed):
        part = ["", f"#### {_code(entry.example_id)}: {_code(_causes(entry))}"]
        for name, text in _parts(entry, summary.examples[entry.example_id]):
            part += ["", name.capitalize(), _block(text, _VALUE_CHARS)]
        if (size := size + len("\n".join(part).encode())) > _MAX_MARKDOWN_CHARS:
            lines += ["", f"And {len(regressed) - shown:,} more, which do not fit in a comment."]
            break
        lines += part
    ending = f"[Open the trial](<{summary.url}>)" if summary.url else f"Trial {summary.trial_id}"
    return "\n".join([*lines, "", ending, ""])


def junit(summary: TrialSummary) -> bytes:
    """A test case for each example, and one for each gate."""
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name=_xml(summary.title))

    def case(name: str, outcome: str = "", message: str = "", text: str = "") -> None:
        element = ElementTree.SubElement(
            suite, "testcase", classname=_xml(summary.title), name=_xml(name)
        )
        if outcome:
            attributes = {} if outcome == "system-out" else {"message": _xml(message)}
            ElementTree.SubElement(element, outcome, attributes).text = _xml(text)

    for entry in summary.board.examples:
        if entry.state == "regressed":
            parts = _parts(entry, summary.examples[entry.example_id])
            text = "\n".join(
                f"{name}: {formats.shorten(text, _VALUE_CHARS)}" for name, text in parts
            )
            has_raised = entry.shown is not None and entry.shown.status == "failed"
            case(entry.example_id, "error" if has_raised else "failure", _causes(entry), text)
        elif why := _WHY_SKIPPED.get(entry.state):
            case(entry.example_id, "skipped", why)
        else:
            case(entry.example_id)
    for example_id, why in summary.skipped.items():
        case(example_id, "skipped", why)
    for check in summary.checks:
        outcome = {True: "system-out", False: "failure", None: "error"}[check.passed]
        case(f"gate: {check.gate}", outcome, check.finding, check.finding)
    counts = {
        "tests": "testcase",
        "failures": "*/failure",
        "errors": "*/error",
        "skipped": "*/skipped",
    }
    for name, path in counts.items():
        suite.attrib[name] = suites.attrib[name] = str(len(suite.findall(path)))
    ElementTree.indent(suites)
    return bytes(ElementTree.tostring(suites, "utf-8", xml_declaration=True)) + b"\n"


def _tally(board: Scoreboard) -> str:
    words = {"regressed": board.regressed_word, "failing": "still failing"}
    states = board.counts
    counts = [f"{states[state]:,} {words.get(state, state)}" for state in STATES if states[state]]
    return f"{counted(len(board.examples), 'example')}: {', '.join(counts)}."


def _means(board: Scoreboard) -> Iterator[tuple[str, str, str, int]]:
    for measure in board.measures:
        (a, _count), (b, count) = board.mean(measure, "a"), board.mean(measure)
        yield label(measure), formats.score(a), formats.score(b), count


def _regressed(board: Scoreboard) -> list[ExampleResult]:
    return [entry for entry in board.examples if entry.state == "regressed"]


def _causes(entry: ExampleResult) -> str:
    told = []
    for name in entry.causes:
        a, b = entry.means[name]
        if any(name == label(scorer) for one in entry.b for scorer in one.unscored):
            told.append(f"the scorer {name} raised")
        else:
            told.append(f"{name} {f'{formats.score(a)} → ' * (a is not None)}{formats.score(b)}")
    return ", ".join(told)


def _parts(entry: ExampleResult, example: Example) -> Iterator[tuple[str, str]]:
    slots = example["slots"].items()
    yield "input", "\n".join(f"{key}: {_text(value)}" for key, value in slots)
    if "expected" in example:
        yield "expected", _text(example["expected"])
    assert entry.shown is not None
    yield from _outcome("output", entry.shown)
    if entry.a:
        yield from _outcome("baseline", entry.a[0])


def _outcome(name: str, result: Result) -> Iterator[tuple[str, str]]:
    if result.status != SUCCESS:
        yield name, f"({result.status}) {result.error}".rstrip()
        return
    is_known = result.output is not ...
    yield name, _text(result.output) if is_known else "(withheld, or made before resuming)"
    if result.tool_calls is not None:
        yield (
            "tools",
            ", ".join(f"{c['name']}({_text(c['args'])})" for c in result.tool_calls) or "none",
        )
    for _who, what in result.raised:
        yield "scorer", what


def _text(value: Any) -> str:
    answer = answer_of(value)
    return answer if isinstance(answer, str) else json_text.dumps(answer)


def _fence(text: str, minimum: int) -> str:
    return "`" * max([minimum, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = sanitize(formats.shorten(text, 300))
    space = " " * ("`" in text)
    return f"{_fence(text, 1)}{space}{text}{space}{_fence(text, 1)}"


def _block(text: str, most: int) -> str:
    text = sanitize_lines(formats.shorten(text, most))
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _xml(text: str) -> str:
    """XML has no form at all for most control characters, nor for these two."""
    return re.sub("[\ufffe\uffff]", "\ufffd", sanitize_lines(text))
