"""The tokens of one model call."""

from typing import NamedTuple


class Usage(NamedTuple):
    """`None` is unknown. The cache counts are parts of `input`, and `reasoning` of `output`."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None

    def inclusive(self, total: int | None = None) -> "Usage":
        """Adds in the parts that a producer counted beside the whole instead of inside it.

        That shows when a part is larger than its whole, or when only so the `total` adds up.
        """
        cache = (self.cache_read or 0) + (self.cache_write or 0)
        reasoning = self.reasoning or 0
        gap = (total or 0) - (self.input or 0) - (self.output or 0)
        usage = self
        if self.input is not None and (cache > self.input or gap in (cache, cache + reasoning)):
            usage = usage._replace(input=self.input + cache)
            gap -= cache
        if self.output is not None and (reasoning > self.output or gap == reasoning):
            usage = usage._replace(output=self.output + reasoning)
        return usage
