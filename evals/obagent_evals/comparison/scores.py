"""What a score's name means: its scale or labels, and which way is better."""

import math
from dataclasses import dataclass, field
from typing import Final

from obagent_evals import formats
from obagent_evals.language import _

MAX_LABELS: Final = 20
_MAX_NAME_CHARS: Final = 200


@dataclass(frozen=True, kw_only=True)
class ScoreDefinition:
    """It applies in its `project`, or with none in every project that has no definition of its own.

    A score lies between `minimum` and `maximum`, or is the number of one of the `labels`. An
    annotation whose text is a label, ignoring case, counts as that number.
    """

    name: str
    project: str = ""
    minimum: float | None = None
    maximum: float | None = None
    labels: dict[str, float] = field(default_factory=dict)
    lower_is_better: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        if self.labels:
            return min(self.labels.values()), max(self.labels.values())
        low, high = self.minimum, self.maximum
        return -math.inf if low is None else low, math.inf if high is None else high

    @property
    def span(self) -> float | None:
        low, high = self.bounds
        return high - low if math.isfinite(high - low) else None

    def allows(self, score: float) -> bool:
        low, high = self.bounds
        return score in self.labels.values() if self.labels else low <= score <= high

    def scale(self) -> str:
        if self.labels:
            return ", ".join(f"{label} = {formats.score(n, 6)}" for label, n in self.labels.items())
        low, high = (formats.score(end, 6) for end in (self.minimum, self.maximum))
        if self.maximum is None:
            return _("any number") if self.minimum is None else _("{low} or more", low=low)
        if self.minimum is None:
            return _("up to {high}", high=high)
        return _("{low} to {high}", low=low, high=high)

    def fault(self) -> str:
        """Why it is invalid, or else empty."""
        ends = [end for end in (self.minimum, self.maximum) if end is not None]
        if not all(map(_is_name, [self.name, *self.labels, self.project or "all"])):
            return _("A name or label is 1 to 200 characters on one line, with no outer spaces.")
        if not all(map(math.isfinite, [*ends, *self.labels.values()])):
            return _("Its numbers must be finite.")
        if self.labels and ends:
            return _("Give a scale or labels, and not both.")
        if self.labels and not 2 <= len(self.labels) <= MAX_LABELS:
            return _("Give 2 to {n} labels.", n=MAX_LABELS)
        if len({label.lower() for label in self.labels}) < len(self.labels):
            return _("Two labels differ only in case.")
        low, high = self.bounds
        return "" if low < high else _("The lowest score must be less than the highest.")


def parse_labels(text: str) -> dict[str, float]:
    """`bad, fair, good` counts from 0. `bad=0, fair=0.7, good=1` gives the numbers."""
    items = [item.partition("=") for item in text.replace("，", ",").split(",") if item.strip()]
    try:
        is_numbered = any(sign for _label, sign, _number in items)
        labels = {
            label.strip(): float(number if is_numbered else place)
            for place, (label, _sign, number) in enumerate(items)
        }
    except ValueError:
        labels = {}
    if len(labels) < len(items):
        raise ValueError(_("Give different labels as “bad, good”, or as “bad=0, good=1”."))
    return labels


def _is_name(text: str) -> bool:
    return 0 < len(text) <= _MAX_NAME_CHARS and text == text.strip() and text.isprintable()
