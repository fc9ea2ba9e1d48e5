"""The beginning of a large value, in the value's own shape."""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

from obagent_console.rendering.media import is_data
from obagent_console.web.language import _


class Limits(NamedTuple):
    chars: int
    lines: int
    elements: int
    values: int


class ShortList(list[Any]):
    """The first elements of a list, which had `omitted` more."""

    omitted = 0


class ShortDict(dict[str, Any]):
    omitted = 0


def omission(value: Any) -> str:
    """What says that a list or an object was shortened. Empty if it is whole."""
    omitted = getattr(value, "omitted", 0)
    return _("… {n} more", n=f"{omitted:,}") if omitted else ""


def with_omissions(value: Any) -> Any:
    """For showing as JSON: each shortened list or object ends with its mark."""
    mark = omission(value)
    if isinstance(value, ShortList):
        return [*map(with_omissions, value), *([mark] if mark else [])]
    if isinstance(value, ShortDict):
        return {k: with_omissions(item) for k, item in value.items()} | (
            {"…": mark} if mark else {}
        )
    return value


def shortened(
    value: Any, limits: Limits, keep: Callable[[Any], bool] = lambda _item: False
) -> tuple[Any, bool]:
    """`value` within the limits, and whether anything was left out.

    `chars` and `lines` bound each string, `elements` each array, and `values` the whole. Parts to
    `keep` are left as they are, for whoever draws them to bound.
    """
    values_left = limits.values
    was_cut = False

    def shorten(item: Any) -> Any:
        nonlocal values_left, was_cut
        values_left -= 1
        if keep(item):
            return item
        if isinstance(item, str) and not is_data(item):
            start = "\n".join(item[: limits.chars].split("\n")[: limits.lines])
            # Hiding a last few words would cost more room than it saves.
            if len(item) - len(start) <= limits.chars // 5:
                return item
            was_cut = True
            return f"{start.rstrip()}…"
        kept: ShortList | ShortDict
        if isinstance(item, list):
            parts = islice(item, limits.elements)
            kept = ShortList(shorten(part) for part in parts if values_left > 0)
        elif isinstance(item, dict):
            pairs = islice(item.items(), limits.values)
            kept = ShortDict((key, shorten(part)) for key, part in pairs if values_left > 0)
        else:
            return item
        kept.omitted = len(item) - len(kept)
        was_cut |= kept.omitted > 0
        return kept

    return shorten(value), was_cut
