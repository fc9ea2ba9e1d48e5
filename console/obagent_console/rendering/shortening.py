"""The beginning of a large value, in the value's own shape."""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

from obagent_console.rendering.media import is_data


class Limits(NamedTuple):
    chars: int
    lines: int
    elements: int
    values: int


def shortened(
    value: Any, limits: Limits, keep: Callable[[Any], bool] = lambda _: False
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
        if isinstance(item, list):
            kept = [shorten(part) for part in islice(item, limits.elements) if values_left > 0]
            was_cut |= len(kept) < len(item)
            return kept
        if isinstance(item, dict):
            pairs = islice(item.items(), limits.values)
            kept_pairs = {key: shorten(part) for key, part in pairs if values_left > 0}
            was_cut |= len(kept_pairs) < len(item)
            return kept_pairs
        return item

    return shorten(value), was_cut
