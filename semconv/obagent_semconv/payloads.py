"""How a span refers to messages that crossed the wire once: ranges of their numbers."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Final

# Keys of the object that stands for a list of messages inside slots or an output.
MESSAGES_KEY: Final = "obagent.messages"
DIGEST_KEY: Final = "digest"
LAST_KEY: Final = "last"

# A few bytes of ranges can name any number of messages, so readers need a bound.
MAX_MESSAGES: Final = 100_000

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def format_ranges(numbers: Iterable[int]) -> str:
    """`[0, 1, 2, 7]` as `0-2,7`. Order and repeats are kept."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def parse_ranges(text: str) -> list[range]:
    """The inverse of `format_ranges`, left unexpanded. Raises ValueError for anything else."""
    ranges = []
    for part in text.split(",") if text else ():
        match = _RANGE.fullmatch(part.strip())
        if match is None or int(match[2] or match[1]) < int(match[1]):
            raise ValueError("must be ascending ranges of numbers, such as 0-4,7")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    if sum(map(len, ranges)) > MAX_MESSAGES:
        raise ValueError(f"must name at most {MAX_MESSAGES:,} messages")
    return ranges


def with_last_messages(value: Any, find: Callable[[int], Any]) -> Any:
    """Lets the last of its messages stand for each reference in a JSON value.

    `find` gives the message with a number, or None to leave that reference as it is.
    """
    if isinstance(value, list):
        return [with_last_messages(item, find) for item in value]
    if not isinstance(value, dict):
        return value
    if MESSAGES_KEY not in value:
        return {key: with_last_messages(item, find) for key, item in value.items()}
    try:
        message = find(parse_ranges(str(value[MESSAGES_KEY]))[-1][-1])
    except (ValueError, IndexError):
        return value
    return [message] if isinstance(message, dict) else value
