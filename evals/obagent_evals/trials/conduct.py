"""Carries a plan out, and fetches the verdict."""

import sys
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Final
from urllib.parse import urlencode

import click

from obagent_evals.terminal import harmless
from obagent_evals.trials import attempts, workers
from obagent_evals.trials.plan import Plan, skipping
from obagent_evals.trials.planning import as_trial_errors
from obagent_evals.trials.public import TrialError, TrialResult
from obagent_otel._core.endings import describe
from obagent_otel._core.runtime import flush
from obagent_otel._plural import counted

# A Collector on the way may hold spans back for some seconds.
ARRIVAL_WAIT_S = 60
_SHOWN_ERRORS: Final = 5
_ERROR_CHARS: Final = 200
_PROGRESS_LINES: Final = 10


def tell(lines: Iterable[str]) -> None:
    click.echo("\n".join(map(harmless, lines)), err=True)


def conduct(plan: Plan, *, quiet: bool = False) -> TrialResult:
    errors: list[tuple[str, str]] = []
    going_on = f"To go on without repeating a finished call, resume the trial {plan.trial_id}."
    try:
        _make_attempts(plan, errors, quiet)
        with as_trial_errors():
            _await_arrival(plan)
            answer = plan.client.get_json("/api/trial", {"id": plan.trial_id, "wait": True})
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(going_on)
        raise
    except TrialError as error:
        raise TrialError("\n".join([str(error), *_raised(errors), going_on])) from None
    url = f"{plan.client.url}/trial?{urlencode({'id': plan.trial_id})}"
    notes = [*skipping(plan.skipped), *_raised(errors)]
    report = [*notes, *[""] * bool(notes), *answer.pop("report"), f"Open {url}"]
    skipped = dict(plan.skipped)
    comparison = answer | {"url": url, "skipped": skipped}
    lines = [harmless(line) for line in report]
    return TrialResult(plan.trial_id, answer["verdict"], url, skipped, comparison, lines)


def _make_attempts(plan: Plan, errors: list[tuple[str, str]], quiet: bool) -> None:
    def on_error(who: str, error: BaseException) -> None:
        errors.append((who, describe(error)[:_ERROR_CHARS]))

    total, is_live = len(plan.attempts), sys.stderr.isatty()
    bar = click.progressbar(
        length=total, label="Trying", show_pos=True, file=sys.stderr, hidden=quiet or not is_live
    )

    def on_done() -> None:
        bar.update(1)
        done = bar.pos
        is_step = done * _PROGRESS_LINES // total > (done - 1) * _PROGRESS_LINES // total
        if is_step and not (quiet or is_live):
            tell([f"  {done:,} of {total:,} done"])

    with workers.caller() as call:
        setting = attempts.Setting(plan.trial_id, plan.shared, plan.scorers, call, on_error)
        jobs = [partial(attempts.make, attempt, setting) for attempt in plan.attempts]
        pool = workers.Workers(jobs, plan.concurrency)
        try:
            with bar:
                pool.run(on_done)
        except KeyboardInterrupt:
            if not quiet:
                tell(["Waiting for the calls under way. Interrupt again to abandon them."])
            raise
        finally:
            pool.stop()
            flush(ARRIVAL_WAIT_S)


def _await_arrival(plan: Plan) -> None:
    deadline = time.monotonic() + ARRIVAL_WAIT_S
    while True:
        finished = plan.client.get_json("/api/trial/progress", {"id": plan.trial_id})["finished"]
        missing = sum(one.example["inst_id"] not in finished[one.side] for one in plan.attempts)
        if not missing:
            return
        if time.monotonic() > deadline:
            raise TrialError(
                f"{counted(missing, 'run')} of the trial did not reach {plan.client.url}. Check "
                "that spans go to that server and are not sampled: `obagent doctor`."
            )
        time.sleep(0.5)


def _raised(errors: list[tuple[str, str]]) -> list[str]:
    counts = Counter(errors)
    lines = [
        f"{who} raised {counted(count, 'time')}: {what}"
        for (who, what), count in counts.most_common(_SHOWN_ERRORS)
    ]
    more = len(counts) - len(lines)
    return lines + [f"The trial's runs have {counted(more, 'more error')}."] * bool(more)
