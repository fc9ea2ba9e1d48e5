"""Numbers and times as people read them. Each is a template filter; unknown is a dash, never 0."""

from datetime import UTC, datetime
from typing import Final

from markupsafe import Markup

from obagent_evals.formats import UNKNOWN, compact, duration, number, percent, score, usd

__all__ = ["UNKNOWN", "compact", "duration", "number", "percent", "score", "usd"]


def short_id(value: str) -> str:
    return value[:8]


def clipped(text: str, length: int = 120) -> str:
    """One line of at most `length` characters."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length and len(text) <= length * 4 else f"{line[: length - 1]}…"


def local_time(moment: datetime | None, style: str = "full") -> Markup:
    """A `<time>` in UTC that the browser rewrites in local time: `full`, `clock` or `relative`."""
    if moment is None:
        return Markup(UNKNOWN)
    utc = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    return Markup('<time datetime="{}" data-style="{}">{} UTC</time>').format(
        utc.isoformat(timespec="milliseconds"), style, f"{utc:%Y-%m-%d %H:%M:%S}"
    )


FILTERS: Final = {
    format.__name__: format
    for format in (number, compact, duration, usd, percent, score, short_id, clipped, local_time)
}
