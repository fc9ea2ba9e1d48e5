"""Raises `TrialError` for what is wrong with a trial, before any call is made."""

from importlib.util import find_spec
from typing import Final

from obagent_evals.comparison import metrics
from obagent_evals.datasets.examples import Example
from obagent_evals.trials import sources
from obagent_evals.trials.arguments import UserFunction
from obagent_evals.trials.errors import TrialError
from obagent_evals.trials.plan import Target, TrialOptions, skip_notes
from obagent_evals.trials.selection import Selection
from obagent_evals.trials.sides import Prepared, Sides

MAX_INSTANCES: Final = 1_000


def check_options(selection: Selection, options: TrialOptions, resume: str) -> None:
    for what, count in (
        ("concurrency", options.concurrency),
        ("number of repeats", options.repeats),
    ):
        if count < 1:
            raise TrialError(f"The {what} must be 1 or more, not {count}.")
    if options.tools not in ("live", "recorded"):
        raise TrialError(f'tools must be "live" or "recorded", not {options.tools!r}.')
    if options.fail_on not in (None, "worse", "unclear"):
        raise TrialError(f'fail_on must be "worse" or "unclear", not {options.fail_on!r}.')
    if options.margin:
        try:
            metrics.parse_margin(options.margin)
        except ValueError as error:
            raise TrialError(str(error)) from None
    if options.dataset is not None:
        if unused := selection.instance_filters():
            raise TrialError(
                f"`{unused[0]}` chooses among recorded instances, and does not go with a dataset. "
                "`last` and `where` do."
            )
        if selection.last is not None and selection.last < 1:
            raise TrialError(f"A trial takes 1 example or more, not {selection.last}.")
    elif options.offline or sources.is_file(options.baseline):
        what = "An offline trial" if options.offline else "A baseline from a file"
        raise TrialError(f"{what} needs a dataset. `obagent dataset KEY FILE` writes one.")
    elif not selection.key:
        raise TrialError("Give the key of a module, or a dataset.")
    elif selection.last is None or not 1 <= selection.last <= MAX_INSTANCES:
        raise TrialError(
            f"A trial takes from 1 to {MAX_INSTANCES:,} instances, not {selection.last}. For more, "
            "write them to a dataset with `obagent dataset`."
        )
    if options.offline and resume:
        raise TrialError("An offline trial keeps no state, and cannot be resumed.")


def check_prepared(
    prepared: Prepared, selection: Selection, options: TrialOptions, sides: Sides
) -> None:
    is_dataset = options.dataset is not None
    reasons = skip_notes(prepared.skipped, by_id=is_dataset)
    if not prepared.examples:
        nothing = "No example " if is_dataset else f"No recorded instance of {selection.key} "
        if reasons:
            raise TrialError("\n".join([f"{nothing}can be tried.", *reasons]))
        is_newest_only = selection.version == "newest" and not is_dataset
        hint = " Only its newest version is searched; `all` takes every one." * is_newest_only
        raise TrialError(f"{nothing}matches the filters.{hint}")
    if reasons and is_dataset and options.is_gated:
        advice = "A gate needs every example, and these cannot be run. Fix or remove them."
        raise TrialError("\n".join([advice, *reasons]))
    if sides.baseline == "recorded" and all(one.side == "b" for one in prepared.attempts):
        raise TrialError("The baseline has no output for any of these examples.")
    if sides.baseline == "none" and (options.fail_on or options.margin):
        raise TrialError(
            "A verdict needs a baseline. Give one, or gate on regressions or on a minimum score."
        )
    if sides.baseline == "recorded" and is_dataset and options.metric in metrics.BUILT_IN_NAMES[1:]:
        raise TrialError(f"A dataset's outputs have no {options.metric}. Run the baseline too.")
    if options.offline and sides.baseline != "none" and not find_spec("scipy"):
        raise TrialError(
            "An offline verdict needs scipy, which comes with obagent-otel's `evals` extra."
        )


def check_expected_is_not_misnamed(example: Example, candidate: Target) -> None:
    """A column such as `answer` is read as a slot, and the gate would pass any output."""
    if example["inst_id"] or not isinstance(candidate, UserFunction):
        return
    if unused := candidate.unused(example["slots"]):
        raise TrialError(
            "The gate would pass any output: no example has `expected`, and there is no scorer. "
            f"If `{unused[-1]}`, which the candidate does not take, is the right output, rename it "
            "to `expected`. To check only that the calls succeed, give --metric success."
        )
