"""`obagent trial`."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

import click
from click.core import ParameterSource as Source

from obagent_cli.consent import confirm_calls
from obagent_cli.errors import CannotRun
from obagent_cli.files import read_text, writing
from obagent_cli.loading import load
from obagent_cli.options import (
    encoding_option,
    fail_on_option,
    margin_option,
    selection_options,
    url_option,
    yes_option,
)
from obagent_cli.output import echo_json
from obagent_evals.client import ConsoleClient
from obagent_evals.datasets.examples import is_file_name
from obagent_evals.datasets.files import json_lines, parsed_cell
from obagent_evals.judges import Judge
from obagent_evals.terminal import echo_lines, sanitize_lines
from obagent_evals.trials import reports
from obagent_evals.trials.conclusion import Conclusion
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.gates import Gates
from obagent_evals.trials.plan import Plan, TrialOptions
from obagent_evals.trials.planning import plan_trial
from obagent_evals.trials.runner import run_trial
from obagent_evals.trials.selection import Selection
from obagent_otel.config import configure, sdk_config

_FUNCTION = "MODULE:NAME"
_FILES = ("report", "junit", "outputs", "spans")
_AS_GIVEN = (
    *("model", "metric", "lower_is_better", "concurrency", "dataset", "encoding", "repeats"),
    *("tools", "offline"),
)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _parameter(value: str) -> tuple[str, Any]:
    name, sign, text = value.partition("=")
    if not sign:
        raise ValueError(f"{value!r} has no value. Write temperature=0.5.")
    return name, parsed_cell(text)


def _min_score(value: str) -> tuple[str, float]:
    name, _, number = value.rpartition("=")
    try:
        return name, float(number)
    except ValueError:
        raise ValueError(f"{value!r} is not a score. Write 0.9, or exact=0.9.") from None


@click.command("trial", short_help="Try a change to a module on a dataset or on recorded inputs.")
@click.argument("key", required=False)
@click.option("--candidate", metavar=_FUNCTION, help="The function to try. MODULE may be a file.")
@click.option("--prompt", metavar="TEXT", help="For an llm module: the system prompt to try.")
@click.option(
    "--prompt-file", type=click.File(encoding="utf-8-sig"), help="The same, from this file."
)
@click.option("--model", metavar="PROVIDER:NAME", help="For an llm module: the model to try.")
@click.option(
    "--parameter",
    "parameters",
    type=_parameter,
    multiple=True,
    metavar="NAME=VALUE",
    help="For an llm module: a sampling parameter to try, such as temperature=0.",
)
@click.option(
    "--baseline",
    metavar=_FUNCTION,
    help="The old version, to run too; or `recorded`, `none`, or a file from --outputs.",
)
@click.option(
    "--scorer",
    "scorers",
    multiple=True,
    metavar=_FUNCTION,
    help="Scores each output. Built in: exact, contains, json, close and tools.",
)
@click.option(
    "--judge", "judges", multiple=True, metavar="NAME", help="A judge of KEY made in the console."
)
@click.option(
    "--metric",
    default="",
    metavar="NAME",
    help="What the verdict is on. If not given: the first scorer, or success.",
)
@click.option("--lower-is-better", is_flag=True, help="For a score such as an error count.")
@click.option(
    "--dataset", metavar="NAME|FILE", help="Use its examples instead of recorded instances."
)
@encoding_option
@selection_options(last=None, version="newest")
@click.option("--where", metavar=_FUNCTION, help="Only those for which this function is true.")
@click.option(
    "--repeats", type=click.IntRange(min=1), default=1, metavar="N", help="Run each input N times."
)
@click.option(
    "--tools",
    type=click.Choice(["live", "recorded"]),
    default="live",
    show_default=True,
    help="Whether tools run, or are answered from the recording.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(min=1),
    default=4,
    show_default=True,
    metavar="N",
    help="The most calls at a time.",
)
@click.option("--offline", is_flag=True, help="Use no server. It needs --dataset FILE.")
@click.option(
    "--max-regressions",
    type=click.IntRange(min=0),
    metavar="N",
    help="Exit 1 if more examples got worse or, with no baseline, failed.",
)
@click.option(
    "--min-score",
    "min_scores",
    type=_min_score,
    multiple=True,
    metavar="[NAME=]X",
    help="Exit 1 if the candidate's mean score is below X.",
)
@margin_option
@fail_on_option
@click.option("--report", type=_OUTPUT, help="Write Markdown, for a pull request's comment.")
@click.option("--junit", type=_OUTPUT, help="Write JUnit XML, with a test case for each example.")
@click.option("--outputs", type=_OUTPUT, help="Write the outputs, for a later --baseline FILE.")
@click.option(
    "--spans", type=_OUTPUT, help="With --offline: write the spans, for `obagent import`."
)
@click.option("--resume", default="", metavar="TRIAL", help="Continue an interrupted trial.")
@yes_option
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
@url_option
def command(key: str | None, as_json: bool, **flags: Any) -> None:
    """Run a candidate on a dataset, or on recorded inputs of the module KEY, and score it.

    With no dataset it takes the last 50 instances. The candidate runs for real, so this shows the
    number of calls and asks first. It exits 1 if the candidate is worse or a gate fails, and 2 if
    it cannot tell.

    \b
    Examples:
      obagent trial acme.support.triage --prompt-file new.txt --scorer checks.py:correct
      obagent trial acme.support.triage --failures --candidate app:fixed --baseline app:triage
      obagent trial --dataset triage.csv --candidate app:triage --offline --max-regressions 0
    """
    paths = {name: path for name in _FILES if (path := flags.pop(name))}
    _check_files(paths, flags)
    try:
        # Files are opened first, so that a bad path costs no call.
        with ExitStack() as stack:
            files = {name: stack.enter_context(writing(path)) for name, path in paths.items()}
            # What the user's code prints must not end up in the report.
            with redirect_stdout(sys.stderr):
                conclusion = _run(_plan(key or "", flags), files.get("spans"))
            _write(conclusion, files)
    except TrialError as error:
        raise CannotRun(sanitize_lines(str(error))) from None
    if as_json:
        echo_json(conclusion.result.comparison)
    else:
        click.echo(conclusion.result)
    sys.exit(conclusion.summary.exit_code)


def _check_files(paths: dict[str, Path], flags: dict[str, Any]) -> None:
    if "spans" in paths and not flags["offline"]:
        raise click.UsageError("--spans goes with --offline. Otherwise they go to the server.")
    if "outputs" in paths and flags["resume"]:
        raise click.UsageError("--outputs does not go with --resume, which runs only the rest.")
    targets = [path.resolve() for path in paths.values()]
    targets += [Path(flags["dataset"]).resolve()] if flags["dataset"] else []
    if len(set(targets)) < len(targets):
        raise click.UsageError("The dataset, and each file to write, must be a file of its own.")


def _plan(key: str, flags: dict[str, Any]) -> Plan:
    take = flags.pop
    baseline, fail_on = take("baseline"), take("fail_on")
    is_function = baseline not in (None, "recorded", "none") and not _is_outputs(baseline)
    is_default = click.get_current_context().get_parameter_source("fail_on") is Source.DEFAULT
    options = TrialOptions(
        candidate=load(take("candidate")),
        prompt=_prompt(take("prompt"), take("prompt_file")),
        baseline=load(baseline) if is_function else baseline,
        scorers=[
            *(load(name) if ":" in name else name for name in take("scorers")),
            *(_saved_judge(key, name, flags["url"]) for name in take("judges")),
        ],
        parameters=dict(take("parameters")),
        gates=Gates(take("max_regressions"), dict(take("min_scores"))),
        fail_on=None if is_default else fail_on,
        margin=take("margin") or "",
        **{name: take(name) for name in _AS_GIVEN},
    )
    where, resume, yes, url = load(take("where")), take("resume"), take("yes"), take("url")
    if not (options.offline or sdk_config().endpoint):
        configure(endpoint=ConsoleClient(url).url)
    plan = plan_trial(Selection(key, where=where, **flags), options, resume=resume, url=url)
    echo_lines(plan.description(), err=True)
    if plan.attempts and not yes:
        confirm_calls()
    return plan


def _saved_judge(key: str, name: str, url: str | None) -> Judge:
    for one in ConsoleClient(url).get_json("/api/judges", {"key": key})["judges"]:
        if one["name"] == name and one["live"]:
            saved = one["live"]["definition"]
            return Judge(saved["rubric"], model=saved["model"], name=name, sees=saved["sees"])
    raise CannotRun(f"The console has no judge {name!r} of {key}. For one in code, use --scorer.")


def _is_outputs(baseline: str) -> bool:
    """`src/app.py:old` is a function, and `C:\\out\\main.jsonl` a file."""
    return is_file_name(baseline.rpartition(":")[2])


def _write(conclusion: Conclusion, files: dict[str, Any]) -> None:
    if "report" in files:
        files["report"].write(reports.markdown(conclusion.summary).encode())
    if "junit" in files:
        files["junit"].write(reports.junit(conclusion.summary))
    if "outputs" in files:
        files["outputs"].writelines(json_lines(conclusion.outputs()))


def _run(plan: Plan, spans: Any) -> Conclusion:
    try:
        return run_trial(plan, write_spans=spans and spans.write)
    except KeyboardInterrupt:
        advice = f" To go on, repeat the command with --resume {plan.trial_id}"
        raise CannotRun(f"Interrupted.{advice * (plan.client is not None)}") from None


def _prompt(text: str | None, file: TextIO | None) -> str | None:
    if file is None:
        return text
    if text is not None:
        raise click.UsageError("Give --prompt or --prompt-file, not both.")
    # An editor ends the file with a line break, which is not part of the prompt.
    return read_text(file).removesuffix("\n")
