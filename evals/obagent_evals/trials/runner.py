"""Runs a planned trial, and gets its verdict."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, Final

import click

from obagent_evals.client import ConsoleClient, ConsoleError
from obagent_evals.terminal import log_progress
from obagent_evals.trials import attempts, workers
from obagent_evals.trials.conclusion import Conclusion, conclude
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.plan import Plan
from obagent_evals.trials.planning import as_trial_errors
from obagent_evals.trials.results import Result
from obagent_evals.trials.tools import Tools
from obagent_otel._core.frames import ModuleFrame
from obagent_otel._core.runtime import flush
from obagent_otel._plural import counted

# A Collector on the way may hold spans back for some seconds.
ARRIVAL_WAIT_S = 60
_SHOWN_ERRORS: Final = 5
_ERROR_CHARS: Final = 200


def run_trial(
    plan: Plan, *, quiet: bool = False, write_spans: Callable[[bytes], object] | None = None
) -> Conclusion:
    """An offline trial gives its spans to `write_spans`, as lines of OTLP JSON."""
    errors = Counter[tuple[str, str]]()
    tools = Tools(are_recorded=plan.options.tools == "recorded")
    resume_hint = [f"To go on without repeating a finished call, resume the trial {plan.trial_id}."]
    resume_hint *= plan.client is not None
    try:
        results = [*plan.resumed_results, *_make_attempts(plan, tools, errors, quiet, write_spans)]
        with as_trial_errors():
            answer = _compare(plan, results)
    except KeyboardInterrupt as interrupt:
        for note in resume_hint:
            interrupt.add_note(note)
        raise
    except TrialError as error:
        raise TrialError("\n".join([str(error), *_raised(errors), *resume_hint])) from None
    return conclude(plan, results, answer, _raised(errors), tools.orphan_calls)


def _make_attempts(
    plan: Plan,
    tools: Tools,
    errors: Counter[tuple[str, str]],
    quiet: bool,
    write_spans: Callable[[bytes], object] | None,
) -> list[Result]:
    results: list[Result] = []
    total, is_live = len(plan.attempts), sys.stderr.isatty()
    bar = click.progressbar(
        length=total, label="Trying", show_pos=True, file=sys.stderr, hidden=quiet or not is_live
    )

    def on_done(result: Result) -> None:
        results.append(result)
        errors.update((who, what[:_ERROR_CHARS]) for who, what in result.raised)
        bar.update(1)
        if not (quiet or is_live):
            log_progress(len(results), total)

    with ExitStack() as stack:
        count_tokens: Callable[[ModuleFrame], int | None] | None = None
        if plan.client is None:
            # Imported late: protobuf is slow to load.
            from obagent_evals.trials.local_sink import collecting_spans

            count_tokens = stack.enter_context(collecting_spans(write_spans)).tokens_beneath
        if plan.options.tools == "recorded" or any(one.takes_tool_calls for one in plan.scorers):
            stack.enter_context(tools.installed())
        call = stack.enter_context(workers.caller())
        context = attempts.TrialContext(
            plan.trial_id, plan.shared, plan.scorers, call, tools, count_tokens
        )
        jobs = [partial(attempts.run_attempt, attempt, context) for attempt in plan.attempts]
        pool = workers.Workers(jobs, plan.options.concurrency)
        try:
            with bar:
                pool.run(on_done)
        except KeyboardInterrupt:
            if not quiet:
                click.echo(
                    "Waiting for the calls under way. Interrupt again to abandon them.", err=True
                )
            raise
        finally:
            _join(pool, stack)
            flush(ARRIVAL_WAIT_S)
    return results


def _join(pool: workers.Workers[Result], stack: ExitStack) -> None:
    try:
        pool.join()
    except KeyboardInterrupt:
        # Abandoned calls go on in their threads, and their tools must still not run.
        held = stack.pop_all()
        held.callback(pool.join)
        threading.Thread(target=held.close, name="obagent-trial-end", daemon=True).start()
        raise


def _compare(plan: Plan, results: list[Result]) -> dict[str, Any] | None:
    if plan.client is not None:
        _await_arrival(plan.client, plan.trial_id, len(results))
    if plan.shared["baseline"] == "none":
        return None
    try:
        if plan.client is None:
            # Imported late: it needs the `evals` extra.
            from obagent_evals.trials.offline_verdict import compare_offline

            return compare_offline(plan, results)
        asked = {"id": plan.trial_id, "margin": plan.options.margin or None, "wait": True}
        return dict(plan.client.get_json("/api/trial", asked))
    except (TrialError, ConsoleError) as error:
        # For example, no output got a score. The gates and reports still apply.
        if not (plan.dataset or plan.options.gates) or getattr(error, "status", 400) != 400:
            raise
        return {"verdict": None, "no_verdict": str(error), "report": ["", f"No verdict. {error}"]}


def _await_arrival(client: ConsoleClient, trial_id: str, made: int) -> None:
    """Waits for the trial's runs to reach the server, for as long as more keep arriving."""
    most, deadline = -1, 0.0
    while True:
        began = time.monotonic()
        asked: dict[str, Any] = {"id": trial_id, "count_only": True}
        if (arrived := client.get_json("/api/trial/progress", asked)["count"]) >= made:
            return
        if arrived > most:
            most, deadline = arrived, time.monotonic() + ARRIVAL_WAIT_S
        elif time.monotonic() > deadline:
            raise TrialError(
                f"{counted(made - arrived, 'run')} of the trial did not reach {client.url}. Check "
                "that spans go to that server and are not sampled: `obagent doctor`."
            )
        # Counting a large trial must not keep the server from storing it.
        time.sleep(max(0.5, 2 * (time.monotonic() - began)))


def _raised(errors: Counter[tuple[str, str]]) -> list[str]:
    lines = [
        f"{who} raised {counted(count, 'time')}: {what}"
        for (who, what), count in errors.most_common(_SHOWN_ERRORS)
    ]
    more = len(errors) - len(lines)
    return lines + [f"The trial's runs have {counted(more, 'more error')}."] * bool(more)
