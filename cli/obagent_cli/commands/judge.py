"""`obagent judge`."""

import signal
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, Final
from urllib.parse import urlencode

import click

from obagent_cli.consent import confirm_calls
from obagent_cli.errors import CannotRun
from obagent_cli.loading import load
from obagent_cli.options import since_option, url_option, yes_option
from obagent_cli.progress import progress
from obagent_evals.client import ConsoleClient, ConsoleError
from obagent_evals.judges.judgements import MAX_PENDING, SKIPPED, Identity, checked_name
from obagent_evals.judges.rubrics import SEES, STARTERS, Judge
from obagent_evals.terminal import echo_lines, log_progress, sanitize
from obagent_otel._plural import counted

if TYPE_CHECKING:
    from obagent_evals.judges.runner import JudgeRunner
    from obagent_evals.trials.scoring import Scorer

_POLL_S: Final = 3
_PAUSE_AFTER_FAILURES_S: Final = 300
_FLUSH_S: Final = 60
_RESUME_HINT: Final = "What was judged is stored, and the same command goes on from there."


@click.command("judge", short_help="Score a module's instances with a function or a rubric.")
@click.argument("key")
@click.option("--name", required=True, help="The score's name.")
@click.option("--scorer", metavar="MODULE:FN", help="A function, a Judge, or a built-in scorer.")
@click.option("--rubric", metavar="TEXT", help=f"When an output passes, or {', '.join(STARTERS)}.")
@click.option("--model", metavar="PROVIDER:NAME", help="The model that reads the rubric.")
@click.option("--sees", multiple=True, type=click.Choice(SEES), help="More context for the rubric.")
@click.option("--last", type=click.IntRange(0), metavar="N", help="Only the latest N instances.")
@click.option("--version", default="", metavar="PREFIX", help="Only this version of the module.")
@since_option
@click.option("--environment", default="", metavar="NAME", help="Only this environment.")
@click.option("--tag", default="", metavar="TAG", help="Only in runs with this tag.")
@click.option(
    "--sample",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="Only this fraction of the instances.",
)
@click.option("--retry", is_flag=True, help="Retry the instances that got no score.")
@click.option("--follow", is_flag=True, help="Then judge new instances, until interrupted.")
@click.option("--concurrency", type=click.IntRange(1, 64), default=4, show_default=True)
@yes_option
@url_option
def command(key: str, follow: bool, concurrency: int, yes: bool, **options: Any) -> None:
    """Give each finished instance of the module KEY a score and a reason, in this process.

    It takes all versions unless told otherwise, and never scores an instance twice. A model's key
    and address come from this shell's environment. It exits 1 if no instance got a score.

    \b
    Examples:
      obagent judge acme.support.reply --name grounded --rubric grounded --model openai:gpt-5-mini
      obagent judge acme.support.reply --name polite --scorer checks.py:polite --last 200 --follow
    """
    from obagent_evals.judges.runner import JudgeRunner
    from obagent_evals.trials.workers import caller
    from obagent_otel import flush
    from obagent_otel.config import configure, sdk_config

    client = ConsoleClient(options.pop("url"))
    scorer = _scorer(*map(options.pop, ("name", "scorer", "rubric", "model", "sees")))
    wanted = options | {"module_key": key, "name": scorer.name, "structure": scorer.structure}
    wanted["since"] = options["since"] or ""
    found = client.post_json("/api/judges/pending", wanted)
    identity = Identity(found["project"], key, scorer.name, scorer.structure)
    instances = found["instances"]
    _log(*_plan(identity, len(instances), follow))
    if (instances or follow) and not yes:
        confirm_calls()
    if not sdk_config().endpoint:
        configure(endpoint=client.url)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with caller() as call:
        runner = JudgeRunner(
            client, identity, partial(scorer.judge, call), scorer.sees, concurrency
        )
        try:
            _judge(runner, instances, is_following=follow)
            if follow:
                since = 0 if options["last"] is None else found["now_ms"]
                news = {"last": None, "retry": False, "ended_since_ms": since}
                _follow(client, runner, wanted | news)
        finally:
            echo_lines(_summary(client, identity, runner))
            if runner.outcomes and not flush(_FLUSH_S):
                _log("The judge's own runs were not delivered. `obagent doctor` says why.")
    if runner.outcomes.keys() - {SKIPPED} and not runner.outcomes[""]:
        raise click.exceptions.Exit(1)


def _scorer(
    name: str, reference: str | None, rubric: str | None, model: str | None, sees: tuple[str, ...]
) -> "Scorer":
    from obagent_evals.trials.errors import TrialError
    from obagent_evals.trials.scoring import scorer_of

    if (reference is None) == (rubric is None) or (rubric is None) != (model is None):
        raise click.UsageError("Give either --scorer, or --rubric and --model.")
    if reference is not None and sees:
        raise click.UsageError("A function asks for more by its parameters tool_calls and session.")
    try:
        if reference is None:
            return scorer_of(Judge(rubric or "", model=model, sees=sees), checked_name(name))
        return scorer_of(load(reference) if ":" in reference else reference, checked_name(name))
    except (ValueError, TrialError) as error:
        raise CannotRun(sanitize(str(error))) from None


def _plan(identity: Identity, pending: int, follow: bool) -> Iterator[str]:
    from obagent_evals.judges.llm_judge import MAX_CALLS

    yield f"Judge {identity.name}, version {identity.version}, on {identity.module_key}"
    calls = f"{counted(pending, 'call')} of {identity.structure.get('model', 'the scorer')}"
    if identity.by_model:
        calls += f", and up to {MAX_CALLS * pending:,} with retries"
    yield f"  {counted(pending, 'instance')} to judge" + f": {calls}" * bool(pending)
    if pending == MAX_PENDING:
        yield "  That is the most at one time. Repeat the command for the rest."
    if follow:
        yield "  Then each new instance, until interrupted"


def _judge(runner: "JudgeRunner", instances: list[Any], *, is_following: bool) -> None:
    from obagent_evals.judges.runner import TooManyFailures

    done, total = count(1), len(instances)
    try:
        with progress("JudgeRunner", total, _RESUME_HINT) as show:

            def on_done() -> None:
                show(now := next(done))
                if total >= 10 and not sys.stderr.isatty():
                    log_progress(now, total)

            runner.run(instances, on_done)
    except TooManyFailures as cause:
        if not is_following:
            advice = "Fix that, and repeat the command with --retry."
            raise CannotRun(sanitize(f"Stopped. {cause} {advice}")) from None
        _log(f"{cause} Pausing for {_PAUSE_AFTER_FAILURES_S // 60} minutes.")
        time.sleep(_PAUSE_AFTER_FAILURES_S)


def _follow(client: ConsoleClient, runner: "JudgeRunner", wanted: dict[str, Any]) -> None:
    _log("Following. Stop with Ctrl-C.")
    was_down = False
    try:
        while True:
            time.sleep(_POLL_S)
            try:
                if instances := client.post_json("/api/judges/pending", wanted)["instances"]:
                    _judge(runner, instances, is_following=True)
                    _log(f"  {runner.outcomes.total():,} judged so far")
                was_down = False
            except ConsoleError as error:
                if (error.status or 500) < 500:
                    raise
                if not was_down:
                    _log(f"{error.message} Still trying.")
                was_down = True
    except KeyboardInterrupt:
        pass


def _summary(client: ConsoleClient, identity: Identity, runner: "JudgeRunner") -> Iterator[str]:
    scored = runner.outcomes[""]
    yield f"{scored:,} scored" + (f", mean {runner.total / scored:.3g}" if scored else "")
    for problem, times in runner.outcomes.most_common():
        if problem:
            first = runner.examples[problem][:200]
            yield f"{times:,} {problem}, with no score, such as: {first}"
    query = urlencode({"key": identity.module_key, "name": identity.name})
    yield f"{client.url}/judge?{query}"


def _log(*lines: str) -> None:
    echo_lines(lines, err=True)
