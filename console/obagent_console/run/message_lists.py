"""Lists of a run's messages, kept as ranges of their numbers.

Each call of a loop has the whole history as its context. Written out, those lists would grow with
the square of the loop's length, so length, slicing and filtering here work on the ranges.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Final, overload

from obagent_console.run.messages import Message
from obagent_semconv.payloads import parse_ranges

# A longer stretch of missing messages is one `Message`, with a `size`.
_MAX_MISSING_ONE_BY_ONE: Final = 10


def _as_ranges(numbers: Iterable[int]) -> Iterator[range]:
    for _, pairs in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        stretch = [number for _, number in pairs]
        yield range(stretch[0], stretch[-1] + 1)


class PayloadScope:
    """The messages that have arrived under one `payload_scope`."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.by_number = {item.number: item for item in messages if item.number is not None}
        self._numbers = sorted(self.by_number)
        self._arrived = list(_as_ranges(self._numbers))
        self._numbers_with: dict[str, list[int]] = {}

    def messages(self, ranges: str) -> "MessageList":
        """Raises ValueError for what is no list of ranges, such as `0-4,7`."""
        items: list[range | Message] = []
        for wanted in parse_ranges(ranges):
            start = wanted.start
            first = bisect_right(self._arrived, start, key=attrgetter("stop"))
            last = bisect_left(self._arrived, wanted.stop, key=attrgetter("start"))
            for arrived in self._arrived[first:last]:
                items += _missing(range(start, arrived.start))
                items.append(range(max(start, arrived.start), min(arrived.stop, wanted.stop)))
                start = arrived.stop
            items += _missing(range(start, wanted.stop))
        return MessageList(items, self)

    def flagged(self, flag: str, within: range) -> Iterator[Message]:
        if flag not in self._numbers_with:
            self._numbers_with[flag] = [
                n for n in self._numbers if getattr(self.by_number[n], flag)
            ]
        numbers = self._numbers_with[flag]
        indexes = range(bisect_left(numbers, within.start), bisect_left(numbers, within.stop))
        return (self.by_number[numbers[index]] for index in indexes)


_NO_SCOPE: Final = PayloadScope()


class MessageList(Sequence[Message]):
    """Each of `items` is a message, or a range of the numbers that have arrived in `scope`."""

    def __init__(self, items: Iterable[range | Message], scope: PayloadScope = _NO_SCOPE) -> None:
        self.items, self._scope = list(items), scope
        self._length = sum(map(_length, self.items))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Message]:
        for item in self.items:
            if isinstance(item, range):
                yield from map(self._scope.by_number.__getitem__, item)
            else:
                yield item

    def __reversed__(self) -> Iterator[Message]:
        backwards = (item[::-1] if isinstance(item, range) else item for item in self.items[::-1])
        return iter(MessageList(backwards, self._scope))

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> "MessageList": ...
    def __getitem__(self, index: int | slice) -> "Message | MessageList":
        """A slice takes no step."""
        wanted = range(self._length)[index]
        if isinstance(wanted, int):
            return next(iter(self[wanted : wanted + 1]))
        items, offset = [], 0
        for item in self.items:
            start, stop = max(wanted.start - offset, 0), min(wanted.stop - offset, _length(item))
            if start < stop:
                items.append(item[start:stop] if isinstance(item, range) else item)
            offset += _length(item)
        return MessageList(items, self._scope)

    @property
    def size(self) -> int:
        """Unlike its length, this counts each message in a stretch of missing ones."""
        return sum(len(item) if isinstance(item, range) else item.size for item in self.items)

    def at(self, positions: Collection[int]) -> "MessageList":
        """The messages at these positions, in their order here."""
        slices = (self[stretch.start : stretch.stop] for stretch in _as_ranges(sorted(positions)))
        return MessageList((item for part in slices for item in part.items), self._scope)

    def starts_with(self, other: "MessageList") -> bool:
        start = self[: len(other)]
        is_same = start._scope is other._scope and start.items == other.items
        return is_same or (len(start) == len(other) and all(map(tuple.__eq__, start, other)))

    def flagged(self, flag: str) -> Iterator[Message]:
        """Those for which this attribute of `Message` is true, such as `is_system` or `cut`."""
        for item in self.items:
            if isinstance(item, range):
                yield from self._scope.flagged(flag, item)
            elif getattr(item, flag):
                yield item

    def by_ranges(self) -> list[range | Message]:
        """`items`, with a range in place of each stretch of messages that have a number."""
        joined: list[range | Message] = []
        for item in self.items:
            if isinstance(item, Message) and item.number is not None and not item.is_missing:
                item = range(item.number, item.number + 1)
            last = joined[-1] if joined else None
            if isinstance(item, range) and isinstance(last, range) and last.stop == item.start:
                joined[-1] = range(last.start, item.stop)
            else:
                joined.append(item)
        return joined


def _length(item: range | Message) -> int:
    return len(item) if isinstance(item, range) else 1


def _missing(numbers: range) -> list[Message]:
    if len(numbers) > _MAX_MISSING_ONE_BY_ONE:
        return [Message(None, numbers.start, size=len(numbers))]
    return [Message(None, number) for number in numbers]
