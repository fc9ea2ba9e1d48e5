"""Puts a trial's results, gates and verdict together into its report and exit code."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

from obagent_evals.datasets.examples import Example
from obagent_evals.terminal import sanitize
from obagent_evals.trials import reports
from obagent_evals.trials.gates import Check, verdict_fails
from obagent_evals.trials.plan import Plan
from obagent_evals.trials.public import TrialResult
from obagent_evals.trials.results import STATES, SUCCESS, Result, Scoreboard, label

_ALONE = "There is no baseline, so these are the candidate's scores alone."


class Conclusion(NamedTuple):
    result: TrialResult
    summary: reports.TrialSummary

    def outputs(self) -> Iterator[Example]:
        """The candidate's first try of each example, as a later trial's baseline."""
        for entry in self.summary.board.examples:
            first, example = entry.b[0], self.summary.examples[entry.example_id]
            if first.status == SUCCESS and (first.output is ... or first.is_masked):
                continue
            line = {"id": example["id"], "slots": example["slots"]}
            line["output"] = None if first.output is ... else first.output
            line |= {name: getattr(first, name) for name in ("status", "ok", "ok_stated", "error")}
            if (calls := first.tool_calls) is not None:
                line["tool_calls"] = [{"name": c["name"], "arguments": c["args"]} for c in calls]
            yield line


def conclude(
    plan: Plan,
    results: Sequence[Result],
    answer: dict[str, Any] | None,
    errors: list[str],
    orphan_calls: Sequence[str],
) -> Conclusion:
    """`answer` is the comparison with its `report`, if there is a baseline."""
    shared, options = plan.shared, plan.options
    board = _scoreboard(plan, results, answer)
    checks = [*options.gates.check(board), *_verdict_checks(plan, answer)]
    if orphan_calls:
        checks.append(Check("every tool call answered", None, orphan_calls[0]))
    path = "/trial" if answer else "/trial/examples"
    url = f"{plan.client.url}{path}?{urlencode({'id': plan.trial_id})}" if plan.client else ""
    heading = f"{shared['module_key']}, trial {plan.trial_id}"
    alone = [heading, "", "The candidate's means", *reports.score_lines(board), "", _ALONE]
    answer = answer or {"verdict": None, "no_verdict": _ALONE, "report": alone}
    body = answer.pop("report")
    notes = [*plan.notes, *errors]
    marks = {check.passed for check in checks}
    # A gate can stand in for a verdict that cannot be given.
    lacks_verdict = board.has_baseline and answer["verdict"] is None and not options.gates
    has_failed = False in marks or answer["verdict"] == "worse"
    exit_code = 1 if has_failed else 2 if None in marks or lacks_verdict else 0
    # With no module named, the dataset's name is the key.
    names_dataset = plan.dataset not in ("", shared["module_key"])
    summary = reports.TrialSummary(
        title=shared["module_key"] + f" on {plan.dataset}" * names_dataset,
        trial_id=plan.trial_id,
        url=url,
        examples={example["id"]: example for example in plan.examples},
        board=board,
        checks=checks,
        # After the table come the warnings and the verdict.
        verdict=body[len(body) - body[::-1].index("") :] if board.has_baseline else [],
        notes=notes,
        skipped=plan.skipped,
        exit_code=exit_code,
    )
    by_example = reports.example_lines(summary) if plan.dataset or options.gates else []
    parts = [notes, body, by_example, reports.gate_lines(checks)]
    lines = [line for part in filter(None, parts) for line in ("", *part)][1:]
    scores = {
        label(one): mean for one in board.measures if (mean := board.mean(one)[0]) is not None
    }
    regressions = [one.example_id for one in board.examples if one.state == "regressed"]
    skipped = dict(Counter(plan.skipped.values()))
    comparison = {name: shared.get(name) for name in ("module_key", "metric", "dataset")} | answer
    comparison |= {"trial_id": plan.trial_id, "url": url, "skipped": skipped, "scores": scores}
    comparison |= {"examples": {state: board.counts[state] for state in STATES}}
    comparison |= {"regressions": regressions, "gates": [check._asdict() for check in checks]}

    report = [*map(sanitize, lines), *[f"Open {url}"] * bool(url)]
    result = TrialResult(
        *(plan.trial_id, answer["verdict"], url, skipped, comparison, report),
        scores=scores,
        regressions=regressions,
        passed=not exit_code,
    )
    return Conclusion(result, summary)


def _scoreboard(plan: Plan, results: Sequence[Result], answer: dict[str, Any] | None) -> Scoreboard:
    shared = plan.shared
    inverted = {shared["metric"]} if shared["lower_is_better"] else set()
    # The server may have a definition of the score.
    inverted |= {
        one["metric"] for one in (answer or {}).get("findings", ()) if one["lower_is_better"]
    }
    place = {example["id"]: number for number, example in enumerate(plan.examples)}
    own = (result for result in results if result.example_id in place)
    return Scoreboard(
        sorted(own, key=lambda result: (place[result.example_id], result.repeat)),
        shared["scorers"],
        shared["deciding"],
        [name for name in shared["scorers"] if label(name) in inverted],
    )


def _verdict_checks(plan: Plan, answer: dict[str, Any] | None) -> Iterator[Check]:
    """Only if it was asked about. A verdict of `worse` fails a trial in any case."""
    options = plan.options
    if answer is not None and (options.fail_on or options.margin):
        verdict = answer["verdict"]
        gate = "a verdict that is not worse" + " or unclear" * (options.fail_on == "unclear")
        passed = False if verdict_fails(verdict, options.fail_on) else True if verdict else None
        yield Check(gate, passed, f"it is {verdict or 'not given'}")
