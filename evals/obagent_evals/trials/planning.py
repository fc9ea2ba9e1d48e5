"""Decides what a trial will do, before any call is made."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Final

from obagent_evals.client import ConsoleClient, ConsoleError
from obagent_evals.comparison import metrics
from obagent_evals.datasets.examples import Example, revision_of
from obagent_evals.datasets.files import parsed_cell
from obagent_evals.trials import sources, validation
from obagent_evals.trials.arguments import UserFunction
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.plan import Plan, Target, TrialOptions, skip_notes
from obagent_evals.trials.resending import Resender
from obagent_evals.trials.results import Result, label
from obagent_evals.trials.scoring import Scorer, for_dataset, scorers_of
from obagent_evals.trials.selection import Selection, read_examples
from obagent_evals.trials.sides import Sides
from obagent_otel._core.definitions import model_definition
from obagent_otel._core.runtime import flush
from obagent_otel._export.doctor import run_checks
from obagent_otel._plural import counted
from obagent_otel.config import sdk_config
from obagent_semconv import json_text

_DEFAULT_INSTANCES: Final = 50
_FLUSH_S: Final = 30


@contextmanager
def as_trial_errors() -> Iterator[None]:
    try:
        yield
    except ConsoleError as error:
        raise TrialError(error.message) from None


@as_trial_errors()
def plan_trial(
    selection: Selection, options: TrialOptions, *, resume: str = "", url: str | None = None
) -> Plan:
    sides, scorers = Sides(options), scorers_of(options.scorers)
    if options.dataset is None and selection.last is None:
        selection = selection._replace(last=_DEFAULT_INSTANCES)
    validation.check_options(selection, options, resume)
    client = None if options.offline else _client(url)
    source, has_key = None, bool(selection.key)
    if options.dataset is not None:
        source = sources.load(options.dataset, selection.key, options.encoding, client)
        has_key = bool(selection.key or source.module_key)
        selection = selection._replace(key=selection.key or source.module_key or source.name)
        sides = Sides(options, has_calls=all(one.get("call") for one in source.examples))
        scorers = for_dataset(scorers, source.examples)
    metric = _metric(options, scorers)
    names = [scorer.name for scorer in scorers]
    options = options._replace(
        gates=options.gates.named(names, metric, lower_is_better=options.lower_is_better)
    )

    given = _of_dataset(source, selection.key, options) if source else None
    signature = _signature(selection, options, [sides.old, sides.new, *scorers], given)
    resumed_results: list[Result] = []
    if resume and client:
        selection, resumed_results = _resumed(client, resume, selection, signature)
    where = UserFunction(selection.where, "filter") if selection.where else None
    notes: list[str] = []
    if given is not None:
        # The last of a dataset are its newest.
        prepared = sides.prepare(
            reversed(given) if selection.last else given, scorers, where, selection.last
        )
    else:
        assert client is not None
        takes_calls = options.tools == "recorded" or any(one.takes_tool_calls for one in scorers)
        calls = isinstance(sides.new, Resender) or any("instructions" in x.sees for x in scorers)
        recorded = read_examples(client, selection, notes, calls=calls, tools=takes_calls)
        prepared = sides.prepare(recorded, scorers, where, selection.last)
    validation.check_prepared(prepared, selection, options, sides)

    examples = prepared.examples
    if options.is_gated and not (scorers or options.metric):
        validation.check_expected_is_not_misnamed(examples[0], sides.new)
    shared: dict[str, Any] = {
        "module_key": selection.key,
        "instances": len(examples),
        "metric": metric,
        "lower_is_better": options.lower_is_better,
        "by_outcome": prepared.by_outcome
        or selection.failures
        or selection.score_below is not None,
        "model_call_only": isinstance(sides.new, Resender),
        "baseline": sides.baseline,
        "repeats": options.repeats,
        "scorers": names,
        "judges": [scorer.name for scorer in scorers if "model" in scorer.structure],
        "deciding": _deciding(options, names),
        "candidate": _candidate(sides.new, options),
        "signature": signature,
    }
    if source:
        shared["dataset"] = {"name": source.name, "revision": source.revision}
        shared["has_key"] = has_key
        shared["by_outcome"] |= any(one.get("by_outcome") for one in examples)
    else:
        # Resuming makes the same choice, though more has been recorded since.
        newest = datetime.fromisoformat(examples[0]["started_at"])
        shared["environment"] = examples[0]["environment"] if notes else selection.environment
        shared["until"] = (newest + timedelta(microseconds=1)).isoformat()
        shared["version"] = (
            selection.version == "newest" and examples[0]["version"]
        ) or selection.version
    done = {(one.side, one.example_id, one.repeat) for one in resumed_results}
    return Plan(
        trial_id=resume or f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
        client=client,
        options=options,
        old=sides.old,
        new=sides.new,
        scorers=scorers,
        examples=examples,
        attempts=[a for a in prepared.attempts if (a.side, a.example["id"], a.repeat) not in done],
        skipped=prepared.skipped,
        shared=shared,
        dataset=source.label() if source else "",
        notes=[
            *skip_notes(prepared.skipped, by_id=source is not None),
            *notes,
            *_notes(examples, scorers, sides),
        ],
        resumed_results=resumed_results,
    )


def read_results(client: ConsoleClient, trial_id: str) -> tuple[Any, list[Result]]:
    """The trial's plan and what it has finished, as far as those have reached the server."""
    progress = client.get_json("/api/trial/progress", {"id": trial_id})
    return progress["plan"], [Result(**one) for one in progress["results"]]


def _client(url: str | None) -> ConsoleClient:
    config = sdk_config()
    or_offline = "With a dataset's file, a trial can also run offline."
    if not config.enabled or not (config.endpoint or config.tracer_provider):
        raise TrialError(
            "A trial needs its runs recorded, and recording is off. Set "
            f"OBAGENT_ENDPOINT, and do not set OBAGENT_DISABLED. {or_offline}"
        )
    for finding in run_checks(config) if config.tracer_provider is None else ():
        if finding.state == "problem" and finding.check in ("endpoint", "key"):
            raise TrialError(
                f"The trial's runs could not be recorded. {finding.message} {finding.fix} "
                f"{or_offline}"
            )
    # The instances, or the attempts of an earlier try, may still be on their way.
    flush(_FLUSH_S)
    return ConsoleClient(url)


def _metric(options: TrialOptions, scorers: list[Scorer]) -> str:
    known = [*(label(one.name) for one in scorers), *metrics.BUILT_IN_NAMES]
    if options.metric and options.metric not in known:
        raise TrialError(f"The trial has no metric {options.metric!r}, only {', '.join(known)}.")
    if options.metric == "cost" and options.offline:
        raise TrialError("Prices are the server's, so an offline trial has no cost. Try `tokens`.")
    return options.metric or known[0]


def _deciding(options: TrialOptions, scorers: list[str]) -> list[str] | None:
    """The scores that make a regression: the one that was named as the metric, or else all."""
    named = [name for name in scorers if label(name) == options.metric]
    return named if named or options.metric == "success" else None


def _candidate(new: Target, options: TrialOptions) -> str:
    """For a list of trials. A prompt is content, and stays out."""
    if isinstance(new, UserFunction):
        return new.name
    models = sorted(new.model_names) if new else []
    return ", ".join([*["prompt"] * (options.prompt is not None), *options.parameters, *models])


def _of_dataset(source: sources.Source, key: str, options: TrialOptions) -> list[Example]:
    examples = source.examples
    if sources.is_file(options.baseline):
        examples = sources.with_outputs(examples, sources.read_file(Path(str(options.baseline))))
    return [sources.with_defaults(example, source, key) for example in examples]


def _notes(examples: list[Example], scorers: list[Scorer], sides: Sides) -> Iterator[str]:
    if lacking := sum(not all(s.applies_to(one) for s in scorers) for one in examples):
        yield f"No `expected` to score by: {counted(lacking, 'example')}."
    if sides.baseline == "recorded" and (new := sum("output" not in one for one in examples)):
        yield f"Not in the baseline, so they must pass by themselves: {counted(new, 'example')}."
    if examples[0].get("from_csv") and isinstance(sides.new, UserFunction):
        for key in sides.new.unannotated(examples[0]["slots"]):
            cells = (one["slots"].get(key) for one in examples)
            if all(isinstance(one, str) and parsed_cell(one) != one for one in cells):
                yield f"`{key}` is passed as text. Annotate its parameter, or name it {key}:json."
    if isinstance(sides.new, Resender):
        yield from (f"{why}: {counted(n, 'call')}." for why, n in sides.new.warnings.items())


def _signature(
    selection: Selection,
    options: TrialOptions,
    targets: list[Target],
    examples: Iterable[Example] | None,
) -> str:
    """Equal for the same trial, as far as the functions' own source can tell."""
    functions = [*targets, UserFunction(selection.where, "filter") if selection.where else None]
    parts = [
        # A time that is computed from the clock differs on every run.
        selection._replace(where=None, since=None, until=None),
        [
            (one.name, one.source) if isinstance(one, UserFunction) else bool(one)
            for one in functions
        ],
        (options.prompt, options.metric, options.lower_is_better),
        None if options.model is None else model_definition(options.model),
        (options.repeats, options.tools, options.baseline == "none", dict(options.parameters)),
        None if examples is None or options.offline else revision_of(examples),
    ]
    return hashlib.sha256(json_text.dumps(parts).encode()).hexdigest()[:16]


def _resumed(
    client: ConsoleClient, trial_id: str, selection: Selection, signature: str
) -> tuple[Selection, list[Result]]:
    earlier, results = read_results(client, trial_id)
    if earlier is None:
        raise TrialError(
            f"{client.url} has no finished call of a trial {trial_id}. Start a new one."
        )
    if earlier.get("signature") != signature:
        raise TrialError(
            f"The trial {trial_id} had another module, filter, dataset, candidate or scorer, and "
            "their results must not be mixed. Give the same ones, or start a new trial."
        )
    pinned = {
        name: earlier[name] for name in ("until", "version", "environment") if name in earlier
    }
    return selection._replace(**pinned), results
