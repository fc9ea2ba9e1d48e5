"""Decides what a trial will do, and finds every fault that can be found before the first call."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, Final, NamedTuple

from obagent_evals.client import ConsoleClient, ConsoleError
from obagent_evals.trials.arguments import Callee, Unfit
from obagent_evals.trials.attempts import Attempt, ModelCall
from obagent_evals.trials.choosing import Choice, Example, read_examples
from obagent_evals.trials.plan import Maker, Plan, skipping
from obagent_evals.trials.public import Function, TrialError
from obagent_evals.trials.resending import Resender
from obagent_otel._core.definitions import model_definition
from obagent_otel._core.endings import describe
from obagent_otel._core.runtime import flush
from obagent_otel._export.checkup import examine
from obagent_otel.config import sdk_config
from obagent_semconv import json_text

MAX_INSTANCES: Final = 1_000
_BUILT_IN_METRICS: Final = ("success", "latency", "tokens", "cost")
_FLUSH_S: Final = 30


class Wish(NamedTuple):
    """The arguments of `trial` that are not about choosing instances."""

    candidate: Function | None
    prompt: str | None
    model: Any
    baseline: Function | str | None
    scorers: Iterable[Function] | Mapping[str, Function]
    metric: str
    lower_is_better: bool
    concurrency: int


@contextmanager
def as_trial_errors() -> Iterator[None]:
    try:
        yield
    except ConsoleError as error:
        raise TrialError(error.message) from None


@as_trial_errors()
def plan_trial(choice: Choice, wish: Wish, *, resume: str = "", url: str | None = None) -> Plan:
    old, new = _makers(wish)
    scorers = _scorers(wish.scorers)
    metric = _metric(wish.metric, scorers)
    _check_settings(choice, wish)
    client = ConsoleClient(url)
    signature = _signature(choice, wish, [old, new, *scorers])
    # The instances, or the attempts of an earlier try, may still be on their way.
    flush(_FLUSH_S)
    finished: dict[str, list[str]] = {"a": [], "b": []}
    if resume:
        choice, finished = _resumed(client, resume, choice, signature)

    where = Callee(choice.where, "filter") if choice.where else None
    by_outcome = choice.failures or choice.score_below is not None
    attempts, skipped, examples = [], Counter[str](), []
    for example in read_examples(client, choice, calls=isinstance(new, Resender)):
        try:
            _check_whole(example, old, new, scorers)
            if where is not None:
                by_outcome |= where.reads_outcome(example)
                if not _passes(where, example):
                    continue
            attempts += _attempts(example, old, new, scorers)
            examples.append(example)
        except Unfit as unfit:
            skipped[str(unfit)] += 1
        if len(examples) == choice.last:
            break
    if not examples:
        nothing = f"No recorded instance of {choice.key} "
        if skipped:
            raise TrialError("\n".join([f"{nothing}can be tried.", *skipping(skipped)]))
        hint = " Only its newest version is looked at; `all` takes every one."
        raise TrialError(f"{nothing}fits the choice.{hint * (choice.version == 'newest')}")

    newest = datetime.fromisoformat(examples[0]["started_at"])
    shared = {
        "module_key": choice.key,
        "instances": len(examples),
        "metric": metric,
        "lower_is_better": wish.lower_is_better,
        "by_outcome": by_outcome,
        "model_call_only": isinstance(new, Resender),
        "signature": signature,
        # Resuming makes the same choice, though more has been recorded since.
        "until": (newest + timedelta(microseconds=1)).isoformat(),
        "version": (choice.version == "newest" and examples[0]["version"]) or choice.version,
    }
    left = [one for one in attempts if one.example["inst_id"] not in finished[one.side]]
    trial_id = resume or f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    made = len(attempts) - len(left)
    return Plan(trial_id, client, old, new, scorers, left, made, skipped, shared, wish.concurrency)


def _makers(wish: Wish) -> tuple[Maker, Maker]:
    is_resent = wish.prompt is not None or wish.model is not None
    if is_resent == (wish.candidate is not None):
        raise TrialError("Give either a candidate function, or a new prompt or model.")
    if wish.prompt is not None and not isinstance(wish.prompt, str):
        raise TrialError(f"The prompt is a {type(wish.prompt).__name__}, and must be text.")
    old: Maker = None
    if callable(wish.baseline):
        old = Callee(wish.baseline, "baseline")
    elif wish.baseline not in (None, "recorded"):
        raise TrialError('The baseline must be the old version as a function, or "recorded".')
    elif is_resent and wish.baseline is None:
        # The recorded output went through the module's own code too, and would be no fair match.
        old = Resender(known=wish.model)
    if wish.candidate is not None:
        return old, Callee(wish.candidate, "candidate")
    return old, Resender(wish.prompt, wish.model)


def _scorers(given: Iterable[Function] | Mapping[str, Function]) -> list[Callee]:
    if isinstance(given, Mapping):
        return [Callee(function, "scorer", name) for name, function in given.items()]
    scorers = [Callee(one, "scorer") for one in ([given] if callable(given) else given)]
    if len({scorer.name for scorer in scorers}) < len(scorers):
        raise TrialError('Two scorers have one name. Name them, as in {"correct": function}.')
    return scorers


def _metric(name: str, scorers: list[Callee]) -> str:
    scores = ["score:" * (one.name in _BUILT_IN_METRICS) + one.name for one in scorers]
    known = [*scores, *_BUILT_IN_METRICS]
    if name and name not in known:
        raise TrialError(f"The trial has no metric {name!r}, only {', '.join(known)}.")
    return name or known[0]


def _check_settings(choice: Choice, wish: Wish) -> None:
    if choice.last is None or not 1 <= choice.last <= MAX_INSTANCES:
        raise TrialError(f"A trial takes from 1 to {MAX_INSTANCES:,} instances, not {choice.last}.")
    if wish.concurrency < 1:
        raise TrialError(f"The concurrency is {wish.concurrency}, and must be 1 or more.")
    config = sdk_config()
    if not config.enabled or not (config.endpoint or config.tracer_provider):
        raise TrialError(
            "A trial is judged from its recorded runs, and nothing is being recorded. Set "
            "OBAGENT_ENDPOINT, and do not set OBAGENT_DISABLED."
        )
    for finding in examine(config) if config.tracer_provider is None else ():
        if finding.state == "problem" and finding.check in ("endpoint", "key"):
            raise TrialError(
                f"The trial's runs could not be recorded. {finding.message} {finding.fix}"
            )


def _signature(choice: Choice, wish: Wish, makers: list[Maker]) -> str:
    """Equal for the same trial, as far as the functions' own source can tell."""
    functions = [*makers, Callee(choice.where, "filter") if choice.where else None]
    parts = [
        # A time that is worked out from the present differs at each try.
        choice._replace(where=None, since=None, until=None),
        [(one.name, one.source) if isinstance(one, Callee) else bool(one) for one in functions],
        (wish.prompt, wish.metric, wish.lower_is_better),
        None if wish.model is None else model_definition(wish.model),
    ]
    return hashlib.sha256(json_text.dumps(parts).encode()).hexdigest()[:16]


def _resumed(
    client: ConsoleClient, trial_id: str, choice: Choice, signature: str
) -> tuple[Choice, dict[str, list[str]]]:
    progress = client.get_json("/api/trial/progress", {"id": trial_id})
    if (earlier := progress["plan"]) is None:
        raise TrialError(f"{client.url} has no finished call of a trial {trial_id}. Start anew.")
    if earlier.get("signature") != signature:
        raise TrialError(
            f"The trial {trial_id} had another module, choice, candidate or scorer, and their "
            "results must not be mixed. Give the same ones, or start anew."
        )
    return choice._replace(until=earlier["until"], version=earlier["version"]), progress["finished"]


def _check_whole(example: Example, old: Maker, new: Maker, scorers: list[Callee]) -> None:
    needed = {"slots": "The slots are"}
    if isinstance(new, Resender):
        if example["kind"] != "llm":
            raise TrialError(
                f"A prompt or a model alone can be tried on an llm module, and this one's kind is "
                f"{example['kind']}. Give a candidate function."
            )
        needed["call"] = "The model's input is"
    if old is None and scorers:
        needed["output"] = "The recorded output is"
    for part, subject in needed.items():
        if flaw := example["flaws"].get(part):
            raise Unfit(f"{subject} {flaw}.")
    if isinstance(new, Resender):
        if not (example["call"] and isinstance(example["call"]["messages"], list)):
            raise Unfit("No model call was recorded with its messages.")
    elif not example["slots"]:
        raise Unfit("No slot was recorded.")


def _passes(where: Callee, example: Example) -> bool:
    arguments = where.arguments(example)
    try:
        return bool(where.function(*arguments.args, **arguments.kwargs))
    except Exception as error:
        raise TrialError(
            f"The filter raised on an instance in run {example['run_id']}. {describe(error)}"
        ) from error


def _attempts(example: Example, old: Maker, new: Maker, scorers: list[Callee]) -> list[Attempt]:
    """Side by side, so that a provider's slow minute, or an interrupt, hits both alike."""

    def work(maker: Maker, other: Maker) -> Callee | ModelCall | None:
        if isinstance(maker, Resender):
            rival = other if isinstance(other, Resender) else Resender()
            return ModelCall(maker.prepared(example), maker.structure(example, rival))
        if maker is not None:
            maker.arguments(example)
        return maker

    for scorer in scorers:
        scorer.arguments(example, None)
    return [Attempt("a", example, work(old, new)), Attempt("b", example, work(new, old))]
