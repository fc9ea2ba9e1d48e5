"""A comparison in words and figures, for the page and for the command alike."""

from typing import Any, Final

from obagent_console.modules.verdicts.changes import Change
from obagent_console.modules.verdicts.churn import Churn
from obagent_console.modules.verdicts.comparison import Finding
from obagent_console.modules.verdicts.metrics import SUCCESS
from obagent_console.rendering.differences import by_line, by_word
from obagent_console.run.messages import gist, objects, text_at
from obagent_console.web import formats
from obagent_console.web.language import N_, _, _n
from obagent_evals.statistics.estimates import Estimate

_NAMES: Final = {
    "success": N_("Success"),
    "latency": N_("Latency"),
    "tokens": N_("Tokens"),
    "cost": N_("Cost"),
}
_PARTS: Final = {
    "system_prompt": N_("System prompt"),
    "model": N_("Model"),
    "parameters": N_("Parameters"),
    "tools": N_("Tools"),
    "slots": N_("Slots"),
    "source": N_("Source"),
    "graph": N_("Graph"),
    "output_schema": N_("Output schema"),
}
_CAUSES: Final = {
    "time": N_("{part} holds a date or a time."),
    "identifier": N_("{part} holds an id or an address."),
    "number": N_("{part} holds a number that keeps changing."),
    "text": N_("{part} differs in every run."),
    "unknown": N_("Each of the latest versions ran only once."),
}
_CONTEXT_CHARS: Final = 40


def metric_name(metric: str) -> str:
    return _(_NAMES[metric]) if metric in _NAMES else metric


def part_name(part: str) -> str:
    return _(_PARTS[part]) if part in _PARTS else part


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return formats.UNKNOWN
    if unit == "share":
        return formats.percent(value)
    if unit == "score":
        return f"{value:.3g}"
    # Student's interval can reach below zero, where no time, count or cost lies.
    value = max(value, 0)
    if unit == "ms":
        return f"{value:.1f} ms" if value < 9.95 else formats.duration(value)
    return formats.usd(value) if unit == "usd" else formats.compact(value)


def instance_value(value: float, finding: Finding) -> str:
    if finding.metric == SUCCESS:
        return _("worked") if value else _("did not work")
    return amount(value, "score" if finding.unit == "share" else finding.unit)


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


def headline(finding: Finding) -> str:
    name = metric_name(finding.metric).lower() if finding.metric in _NAMES else finding.metric
    if finding.verdict == "better":
        return _("B is better than A on {metric}", metric=name)
    if finding.verdict == "worse":
        return _("B is worse than A on {metric}", metric=name)
    return _("It is unclear which is better on {metric}", metric=name)


def explanation(finding: Finding) -> str:
    """What the verdict rests on, and what it would take to get one."""
    difference, unit = finding.difference, finding.unit
    if difference is None:
        return _("One of the versions has no instance with a known value for it.")
    change = signed(difference.value, unit)
    if bounds := interval(difference, unit, of_change=True):
        sentences = [
            _("The change is {change} (95% interval: {bounds}).", change=change, bounds=bounds)
        ]
    else:
        sentences = [_("The change is {change}, from too few runs to judge.", change=change)]
    if finding.pairs:
        sentences.append(
            _n(
                "Of {n} pair with the same input, {improved} improved and {regressed} got worse.",
                "Of {n} pairs with the same input, {improved} improved and {regressed} got worse.",
                finding.pairs,
                improved=finding.improved,
                regressed=finding.regressed,
            )
        )
    else:
        sentences.append(_("The versions are compared run by run, and not on the same inputs."))
    if finding.more_runs:
        # Two figures are all that such an estimate has.
        runs = formats.number(round(float(f"{finding.more_runs:.2g}")))
        if finding.detectable:
            told = size(finding.detectable, unit)
            text = _(
                "About {n} more runs of each would tell a change of {size}.", n=runs, size=told
            )
        else:
            text = _("It takes about {n} more runs of each to say.", n=runs)
        sentences.append(text)
    return " ".join(sentences)


def churn_cause(churn: Churn) -> str:
    return _(_CAUSES[churn.cause], part=part_name(churn.part))


def slots_gist(slots: Any) -> str:
    filled = [slot for slot in objects(slots) if slot.get("value") not in (None, "")]
    if len(filled) == 1:
        return gist(filled[0]["value"])
    named = {text_at(slot, "name") or text_at(slot, "key"): slot["value"] for slot in filled}
    return gist(named) if named else gist(slots if isinstance(slots, str) else None)


def plain_diff(change: Change) -> list[str]:
    """Code by line, with `-` and `+`. Prose by word, with `[-gone-]` and `{+new+}`."""
    before, after = change.before or "", change.after or ""
    if change.is_code:
        return [
            f"{sign} {text}"
            for line in by_line(before, after)
            if line.is_change
            for sign, number, text in (
                ("-", line.before_number, line.before),
                ("+", line.after_number, line.after),
            )
            if number is not None
        ]
    text = ""
    for piece in by_word(before, after):
        if piece.is_change:
            text += f"[-{piece.before}-]" * bool(piece.before)
            text += f"{{+{piece.after}+}}" * bool(piece.after)
        elif len(piece.before) > 3 * _CONTEXT_CHARS:
            text += f"{piece.before[:_CONTEXT_CHARS]} … {piece.before[-_CONTEXT_CHARS:]}"
        else:
            text += piece.before
    return text.split("\n")
