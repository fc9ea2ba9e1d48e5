"""Numbers a run's messages and tool definitions, so that each is sent only once."""

import hashlib
from typing import NamedTuple

from obagent_otel._core.payloads import Payload
from obagent_otel._core.runtime import runtime
from obagent_semconv.payloads import format_ranges


class Numbered(NamedTuple):
    """A list of payloads as a span refers to it. It can be extended for a longer list."""

    length: int
    ranges: str
    digest: str
    # Those of its numbers that no finished span had carried when it was made.
    unsent: list[int]
    # Copied before it is added to, as `repeats` is.
    hasher: hashlib.blake2b
    repeats: dict[Payload, int]


NOTHING = Numbered(0, "", "", [], hashlib.blake2b(digest_size=8), {})


class Numbering:
    """One sequence of numbers. Thread-safe."""

    def __init__(self) -> None:
        self.scope = runtime.new_id(16)
        self._count = 0
        self._undelivered: dict[int, Payload] = {}

    def number(self, payloads: list[Payload], prefix: Numbered = NOTHING) -> Numbered:
        """`prefix` is the earlier result for the first of these payloads, which are skipped."""
        length, ranges, _, unsent, hasher, repeats = prefix
        numbers, hasher, repeats = [], hasher.copy(), repeats.copy()
        undelivered = self._undelivered
        with runtime.lock:
            for payload in payloads[length:]:
                repeat = repeats[payload] = repeats.get(payload, -1) + 1
                if repeat == len(payload.numbers):
                    number, self._count = self._count, self._count + 1
                    payload.numbers.append(number)
                    undelivered[number] = payload
                numbers.append(payload.numbers[repeat])
                hasher.update(payload.digest)
        added = str(numbers[0]) if len(numbers) == 1 else format_ranges(numbers)
        ranges = join_ranges(ranges, added) if ranges else added
        unsent = list(filter(undelivered.__contains__, unsent + numbers))
        return Numbered(len(payloads), ranges, hasher.hexdigest(), unsent, hasher, repeats)

    def number_one(self, payload: Payload) -> int:
        if not payload.numbers:
            self.number([payload])
        return payload.numbers[0]

    def unsent(self, numbers: list[int], deliver: bool) -> list[tuple[int, Payload]]:
        """Those of the numbers that no finished span has carried yet."""
        undelivered = self._undelivered
        with runtime.lock:
            unsent = sorted(undelivered.keys() & numbers)
            take = undelivered.pop if deliver else undelivered.__getitem__
            return list(zip(unsent, map(take, unsent), strict=True))


def join_ranges(before: str, after: str) -> str:
    """`format_ranges` of two lists joined, given its result for each."""
    if not (before and after):
        return before or after
    earlier, comma, left = before.rpartition(",")
    right, next_comma, later = after.partition(",")
    if int(left.rpartition("-")[2]) + 1 != int(right.partition("-")[0]):
        return f"{before},{after}"
    return f"{earlier}{comma}{left.partition('-')[0]}-{right.rpartition('-')[2]}{next_comma}{later}"
