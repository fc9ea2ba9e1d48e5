"""Formats findings for both the pages and the commands."""

from collections.abc import Iterator
from typing import Final

from obagent_evals import formats
from obagent_evals.comparison import judge_check, metrics
from obagent_evals.comparison.findings import Figure, Finding, Flip
from obagent_evals.language import N_, _, _n
from obagent_evals.statistics.estimates import Consistency, Estimate

_NAMES: Final = {
    "success": N_("Success"),
    "latency": N_("Latency"),
    "tokens": N_("Tokens"),
    "cost": N_("Cost"),
}
_VERDICTS: Final = {
    "better": N_("better"),
    "worse": N_("worse"),
    "no_worse": N_("no worse"),
    "unclear": N_("unclear"),
}
_DOUBTS: Final = {
    "common": N_("That change comes only from one or two very common inputs or sessions."),
    "chance": N_("A second, stricter test cannot rule out chance."),
}
_MORE: Final = {
    "runs": N_("{n} more runs of each"),
    "inputs": N_("{n} more different inputs for each"),
    "sessions": N_("{n} more sessions of each"),
}


def metric_name(metric: str) -> str:
    if metrics.is_of_run(metric):
        return _("{name} (the run's score)", name=metrics.score_of(metric))
    return _(_NAMES[metric]) if metric in _NAMES else metric


def verdict_name(finding: Finding) -> str:
    return _("no verdict") if finding.no_verdict else _(_VERDICTS[finding.verdict])


def amount(value: float | None, unit: str) -> str:
    if value is None or unit == "score":
        return formats.score(value)
    if unit == "share":
        return formats.percent(min(max(value, 0), 1))
    # Student's interval can reach below zero, where no time, count or cost lies.
    value = max(value, 0)
    if unit == "ms":
        return f"{value:.1f} ms" if value < 9.95 else formats.duration(value)
    return formats.usd(value) if unit == "usd" else formats.compact(value)


def flip_value(flip: Flip, side: int, finding: Finding) -> str:
    value, instances = flip.means[side], flip.instances[side]
    if finding.metric != metrics.SUCCESS:
        text = amount(value, "score" if finding.unit == "share" else finding.unit)
        return text if instances == 1 else _("{value}, mean of {n}", value=text, n=instances)
    if instances > 1:
        return _("{worked} of {n} worked", worked=round(value * instances), n=instances)
    return _("worked") if value else _("did not work")


def size(change: float, unit: str) -> str:
    """A difference without its sign. That of two shares is in percentage points."""
    if unit == "share":
        return _("{n} points", n=f"{100 * abs(change):.{0 if abs(change) >= 0.095 else 1}f}")
    return amount(abs(change), unit)


def signed(change: float | None, unit: str) -> str:
    if change is None:
        return formats.UNKNOWN
    return ("+" if change > 0 else "−" if change < 0 else "") + size(change, unit)


def interval(estimate: Estimate | None, unit: str, *, of_change: bool = False) -> str:
    if estimate is None or (estimate.low is None and estimate.high is None):
        return ""
    low, high = ((signed if of_change else amount)(x, unit) for x in (estimate.low, estimate.high))
    if estimate.high is None:
        return _("{low} or more", low=low)
    if estimate.low is None:
        return _("up to {high}", high=high)
    return _("{low} to {high}", low=low, high=high)


def basis(figure: Figure) -> str:
    """What a figure rests on, such as "200 runs of 50 inputs"."""
    text = _n("{n} run", "{n} runs", figure.runs)
    if figure.inputs < figure.instances:
        text = _n("{runs} of {n} input", "{runs} of {n} inputs", figure.inputs, runs=text)
    if figure.sessions < figure.runs:
        text = _n("{runs} in {n} session", "{runs} in {n} sessions", figure.sessions, runs=text)
    return text


def consistency(found: Consistency) -> str:
    return _n(
        "Of {n} repeated input, {always} always work, {flicker} sometimes and {never} never.",
        "Of {n} repeated inputs, {always} always work, {flicker} sometimes and {never} never.",
        found.inputs,
        always=formats.percent(found.always),
        flicker=formats.percent(found.flicker),
        never=formats.percent(found.never),
    )


def headline(finding: Finding) -> str:
    name = metric_name(finding.metric)
    name = name.lower() if finding.metric in _NAMES else name
    if finding.no_verdict:
        return _("No verdict")
    if finding.verdict == "better":
        return _("B is better than A on {metric}", metric=name)
    if finding.verdict == "worse":
        return _("B is worse than A on {metric}", metric=name)
    if finding.margin is None:
        return _("It is unclear which is better on {metric}", metric=name)
    values = {"metric": name, "size": size(finding.margin, finding.unit)}
    if finding.verdict == "no_worse":
        return _("B is no worse than A by more than {size} on {metric}", **values)
    return _("It is unclear whether B is within {size} of A on {metric}", **values)


def explanation(finding: Finding) -> str:
    """What the verdict rests on, and what it would take to get one."""
    return finding.no_verdict or " ".join([*_sentences(finding), *about_judge(finding)])


def about_judge(finding: Finding) -> list[str]:
    if finding.judge is None:
        return []
    means = [amount(mean, finding.unit) for mean in finding.judge.means]
    return list(judge_check.sentences(finding.judge, means))


def _sentences(finding: Finding) -> Iterator[str]:
    difference, unit = finding.difference, finding.unit
    if difference is None:
        yield _("One of the versions has no instance with a known value for it.")
        return
    change = signed(difference.value, unit)
    if bounds := interval(difference, unit, of_change=True):
        yield _("The change is {change} (95% interval: {bounds}).", change=change, bounds=bounds)
    else:
        yield _("The change is {change}, with too few runs for an interval.", change=change)
    if finding.doubt:
        yield _(_DOUBTS[finding.doubt])
    yield _("It is based on {a} in A and {b} in B.", a=basis(finding.a), b=basis(finding.b))
    if finding.pairs:
        yield _n(
            "Of {n} input in both versions, {improved} improved and {regressed} got worse.",
            "Of {n} inputs in both versions, {improved} improved and {regressed} got worse.",
            finding.pairs,
            improved=finding.improved,
            regressed=finding.regressed,
        )
    elif not (finding.judge and finding.judge.is_corrected):
        yield _("The versions are compared run by run, and not on the same inputs.")
    if finding.more_runs:
        # The estimate is good for two significant digits at most.
        count = formats.number(round(float(f"{finding.more_runs:.2g}")))
        more = _(_MORE[finding.counted_in], n=count)
        if finding.detectable and finding.margin is None:
            told = size(finding.detectable, unit)
            yield _("About {more} would detect a change of {size}.", more=more, size=told)
        else:
            yield _("A verdict needs about {more}.", more=more)
