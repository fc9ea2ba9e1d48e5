"""A renderer that draws `{"tone": 0.9, "facts": 0.4}` as one bar for each score.

Install this folder where the server runs, restart the server, and name it in a view:

    pip install ./examples/renderer_plugin
    ViewSpec(fields=[ViewField("scores", "Scores", as_="bars")])
"""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

# `Markup.format` escapes what it is given, so a name from a trace stays text.
_BAR = Markup(
    '<dt>{name}</dt><dd class="cluster">'
    '<meter value="{score}" max="{top}" aria-label="{name}"></meter>{score}</dd>'
)


def render(value: Any, view: Mapping[str, Any]) -> Markup:
    """Raises for anything but an object of numbers, and the console then shows the JSON."""
    scores = {name: float(score) for name, score in value.items()}
    top = max(1, *scores.values())
    bars = (_BAR.format(name=name, score=score, top=top) for name, score in scores.items())
    return Markup('<dl class="pairs">{}</dl>').format(Markup().join(bars))
