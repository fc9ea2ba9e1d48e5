"""Numbers and long texts as people read them. Unknown is a dash, never 0."""

import math
from typing import Final

UNKNOWN: Final = "–"


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,}"


def compact(value: float | None) -> str:
    """`12.3k`. Below 10,000 every digit is kept."""
    if value is None:
        return UNKNOWN
    for size, unit in ((1e9, "B"), (1e6, "M")):
        # What would round up to 1000.0 of the smaller unit takes this one.
        if value >= size * 0.99995:
            return f"{value / size:.1f}{unit}"
    return f"{value / 1e3:.1f}k" if value >= 10_000 else f"{value:,.0f}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 0.95:
        return "<1 ms"
    if ms < 999.5:
        return f"{ms:.0f} ms"
    if ms < 59_950:
        return f"{ms / 1000:.{2 if ms < 9995 else 1}f} s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    if minutes < 60:
        return f"{minutes} min {seconds} s"
    return f"{minutes // 60:,} h {minutes % 60} min"


def usd(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if value == 0:
        return "$0"
    if value < 0.000001:
        return "<$0.000001"
    decimals = 2 if value >= 1 else 4 if value >= 0.001 else 5 if value >= 0.0001 else 6
    return f"${value:,.{decimals}f}"


def percent(share: float | None) -> str:
    """A share between 0 and 1. Only all is `100%`, and only none `0%`."""
    if share is None:
        return UNKNOWN
    if share in (0, 1):
        return f"{share:.0%}"
    return f"{min(max(share, 0.001), 0.999):.1%}"


def score(value: float | None, digits: int = 3) -> str:
    """Rounded to `digits` significant digits, but the integer part is never rounded."""
    if value is None:
        return UNKNOWN
    if value == 0 or not 1e-6 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 1)
    return f"{value:,.{decimals}f}".rstrip("0").removesuffix(".")


def shorten(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else f"{text[: max_chars - 1]}…"
