"""The choices that the rating bar offers for a score."""

from typing import Final, NamedTuple

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.scores.definitions import definitions_in
from obagent_console.web.language import _
from obagent_evals.comparison.scores import ScoreDefinition

_MAX_BUTTONS: Final = 11


class Choice(NamedTuple):
    """`key` is the digit that gives it, if any does."""

    label: str
    score: float
    key: str
    tone: str = ""


class RatingScale(NamedTuple):
    """With no `choices`, a number is typed. `others` are the project's other defined scores."""

    choices: list[Choice]
    scale: str
    lower_is_better: bool
    is_defined: bool
    others: list[str]


def rating_scale(reader: Reader, metadata: Metadata, name: str, project: str) -> RatingScale:
    others = definitions_in(metadata, project)
    defined = others.pop(name, None)
    definition = defined or _inferred(reader.within(project), name)
    return RatingScale(
        _choices(definition),
        definition.scale(),
        definition.lower_is_better,
        bool(defined),
        list(others),
    )


def _inferred(reader: Reader, name: str) -> ScoreDefinition:
    """The scale that its scores so far fit. Among ratings of 1 to 5, a Yes would be the worst."""
    [used] = reader.query(
        "SELECT min(score) AS low, max(score) AS high FROM oa_annotation "
        "WHERE name = {name:String}",
        {"name": name},
    )
    for low, high in ((0, 1), (1, 5)):
        if used["low"] is None or low <= used["low"] <= used["high"] <= high:
            return ScoreDefinition(name=name, minimum=low, maximum=high)
    return ScoreDefinition(name=name)


def _choices(definition: ScoreDefinition) -> list[Choice]:
    if definition.labels:
        ordered = sorted(definition.labels.items(), key=lambda item: item[1])
        return [Choice(label, score, _key(at)) for at, (label, score) in enumerate(ordered, 1)]
    low, high = definition.bounds
    if (low, high) == (0, 1):
        no, yes = ("good", "bad") if definition.lower_is_better else ("bad", "good")
        return [Choice(_("No"), 0, "0", no), Choice(_("Yes"), 1, "1", yes)]
    if high - low >= _MAX_BUTTONS or low % 1 or high % 1:
        return []
    return [Choice(str(n), n, _key(n), "square") for n in range(int(low), int(high) + 1)]


def _key(number: int) -> str:
    return str(number) if 0 <= number <= 9 else ""
