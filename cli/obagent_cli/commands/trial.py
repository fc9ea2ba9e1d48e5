"""`obagent trial`."""

import importlib
import sys
from contextlib import redirect_stdout
from functools import reduce
from pathlib import Path
from typing import Any, TextIO

import click

from obagent_cli.arguments import url_option
from obagent_cli.choice import choice_options
from obagent_cli.errors import CannotRun
from obagent_cli.terminal import echo_json
from obagent_evals.client import ConsoleClient
from obagent_evals.terminal import harmless
from obagent_evals.trials.choosing import Choice
from obagent_evals.trials.conduct import conduct, tell
from obagent_evals.trials.plan import Plan
from obagent_evals.trials.planning import Wish, plan_trial
from obagent_evals.trials.public import TrialError, TrialResult
from obagent_otel._core.endings import describe
from obagent_otel.config import configure, sdk_config

_FUNCTION = "MODULE:NAME"


@click.command("trial", short_help="Try a change to a module on its recorded inputs.")
@click.argument("key")
@click.option("--candidate", metavar=_FUNCTION, help="The function to try. MODULE may be a file.")
@click.option("--prompt", metavar="TEXT", help="For an llm module: the system prompt to try.")
@click.option(
    "--prompt-file", type=click.File(encoding="utf-8-sig"), help="The same, from this file."
)
@click.option("--model", metavar="PROVIDER:NAME", help="For an llm module: the model to try.")
@click.option(
    "--baseline",
    metavar=_FUNCTION,
    help="The old version, to run too; or `recorded`. An old prompt is run again by default.",
)
@click.option("--scorer", "scorers", multiple=True, metavar=_FUNCTION, help="Rates each output.")
@click.option("--metric", default="", metavar="NAME", help="Else the first scorer, or success.")
@click.option("--lower-is-better", is_flag=True, help="For a score that counts faults.")
@choice_options(last=50, version="newest")
@click.option("--where", metavar=_FUNCTION, help="Only those for which this function is true.")
@click.option(
    "--concurrency",
    type=click.IntRange(min=1),
    default=4,
    show_default=True,
    metavar="N",
    help="The most calls at a time.",
)
@click.option("--resume", default="", metavar="TRIAL", help="Go on with an interrupted trial.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
@url_option
def command(key: str, as_json: bool, **options: Any) -> None:
    """Run a candidate on recorded inputs of the module KEY, and judge it against the old version.

    The candidate runs for real, tools included, so this shows the number of calls and asks first.
    It exits 1 if the candidate is worse, and 2 if there is no verdict.

    \b
    Examples:
      obagent trial acme.support.triage --prompt-file new.txt --scorer checks.py:correct
      obagent trial acme.support.triage --failures --candidate app:fixed --baseline app:triage
    """
    try:
        # What the user's code prints must not end up in the report.
        with redirect_stdout(sys.stderr):
            result = _run(key, options)
    except TrialError as error:
        raise CannotRun("\n".join(map(harmless, str(error).split("\n")))) from None
    except KeyboardInterrupt:
        # click would exit 1, which says that the candidate is worse.
        raise CannotRun("Interrupted. Nothing was run.") from None
    if as_json:
        echo_json(result.comparison)
    else:
        click.echo(result)
    if result.verdict is None:
        sys.exit(CannotRun.exit_code)
    sys.exit(int(result.verdict == "worse"))


def _run(key: str, options: dict[str, Any]) -> TrialResult:
    take = options.pop
    baseline = take("baseline")
    wish = Wish(
        _load(take("candidate")),
        _prompt(take("prompt"), take("prompt_file")),
        take("model"),
        baseline if baseline == "recorded" else _load(baseline),
        [_load(name) for name in take("scorers")],
        take("metric"),
        take("lower_is_better"),
        take("concurrency"),
    )
    where, resume, yes, url = _load(take("where")), take("resume"), take("yes"), take("url")
    if not sdk_config().endpoint:
        configure(endpoint=ConsoleClient(url).url)
    plan = plan_trial(Choice(key, where=where, **options), wish, resume=resume, url=url)
    tell(plan.description())
    if plan.attempts and not yes:
        _confirm()
    return _conduct(plan)


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise CannotRun("There is no terminal to ask on, so nothing was run. Add --yes.")
    try:
        is_agreed = click.confirm("Go on?", err=True)
    except click.Abort:
        is_agreed = False
    if not is_agreed:
        raise CannotRun("Nothing was run.")


def _conduct(plan: Plan) -> TrialResult:
    try:
        return conduct(plan)
    except KeyboardInterrupt:
        raise CannotRun(
            f"Interrupted. To go on, repeat the command with --resume {plan.trial_id}"
        ) from None


def _prompt(text: str | None, file: TextIO | None) -> str | None:
    if file is None:
        return text
    if text is not None:
        raise click.UsageError("Give --prompt or --prompt-file, not both.")
    try:
        # An editor ends the file with a line break, which is no part of the prompt.
        return file.read().removesuffix("\n")
    except UnicodeDecodeError:
        raise CannotRun(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from None


def _load(reference: str | None) -> Any:
    """`package.module:name` from the current folder, or `path/file.py:name`."""
    if reference is None:
        return None
    module, _, name = reference.rpartition(":")
    if not (module and name):
        raise CannotRun(f"{reference!r} names no function. Write app:triage or app.py:triage.")
    folders = [Path.cwd()]
    if module.endswith(".py"):
        file = Path(module).resolve()
        if not file.is_file():
            raise CannotRun(f"There is no file {module}.")
        module, folders = file.stem, [file.parent, *folders]
    sys.path[:0] = map(str, folders)
    try:
        loaded = importlib.import_module(module)
        if len(folders) > 1 and Path(loaded.__file__ or "").resolve() != file:
            raise ImportError(f"another module is called {module} too, so rename the file")
        return reduce(getattr, name.split("."), loaded)
    except (Exception, SystemExit) as error:
        raise CannotRun(harmless(f"Cannot load {reference}. {describe(error)}")) from None
