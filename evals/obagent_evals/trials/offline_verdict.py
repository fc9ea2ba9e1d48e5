"""An offline trial's verdict, by the code that gives the server's. It needs the `evals` extra."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from obagent_evals.comparison import report
from obagent_evals.comparison.findings import CannotCompare, Question
from obagent_evals.comparison.metrics import Outcome
from obagent_evals.comparison.trials import Pair, PairSide, TrialDesign, compare_trial
from obagent_evals.datasets.examples import input_id
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.plan import Plan
from obagent_evals.trials.results import Result, in_pairs


def compare_offline(plan: Plan, results: Sequence[Result]) -> dict[str, Any]:
    """As much of the answer of `/api/trial` as can be had without a store."""
    shared, examples = plan.shared, {example["id"]: example for example in plan.examples}
    is_rerun = shared["baseline"] == "rerun"
    pairs = []
    for a, b in in_pairs({(r.side, r.example_id, r.repeat): r for r in results}, is_rerun=is_rerun):
        example = examples[b.example_id]
        cluster = example["run_id"] or example["id"], example.get("session_id", "")
        pairs.append(Pair(_side(a), _side(b), input_id(example), *cluster))
    question = Question(shared["metric"], shared["lower_is_better"], plan.options.margin)
    design = TrialDesign(
        shared["instances"] * shared["repeats"],
        question,
        is_rerun,
        shared["by_outcome"],
        shared["model_call_only"],
        len({result.version for result in results if result.side == "a"}),
        has_costs=is_rerun,
        judges=shared["judges"],
    )
    try:
        (finding, findings, _flipped), no_verdict, cautions = compare_trial(
            pairs, design, question, {}
        )
    except CannotCompare as error:
        raise TrialError(str(error)) from None
    return {
        "verdict": None if no_verdict else finding.verdict,
        "findings": list(map(asdict, findings)),
        "warnings": [{"kind": "trial", "message": text} for text in cautions],
        "is_rerun": is_rerun,
        "no_verdict": no_verdict,
        "report": [
            f"{shared['module_key']}, trial {plan.trial_id}",
            f"  A  {'the old version, run again' if is_rerun else 'as recorded'}",
            "  B  the candidate",
            "",
            "Outcome, with 95% intervals",
            *(f"  {line}" for line in (*report.table(findings), *report.consistency(finding))),
            "",
            *(f"Warning: {text}" for text in cautions),
            *report.conclusion(finding),
        ],
    }


def _side(result: Result) -> PairSide:
    outcome = Outcome(
        run_id=result.run_id,
        inst_id=result.inst_id,
        input_id="",
        status=result.status,
        ok=result.ok,
        ok_stated=result.ok_stated,
        duration_ms=result.duration_ms or 0,
        tokens=result.tokens,
        scores=result.scores,
    )
    return PairSide(outcome, result.unscored)
