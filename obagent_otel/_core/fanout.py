"""Frames that started together, and so are parallel in their caller's flow."""

from obagent_otel._core.runtime import runtime


class FanoutGroup:
    """One position in a flow, and the frames that share it.

    A `known` group is a fan-out that the program or framework declared. Any other takes new members
    only while all its members are still open, which is how `gather` and `batch` are detected.
    """

    __slots__ = ("all_open", "caller", "id", "known", "seq", "size")

    def __init__(self, *, known: bool = False) -> None:
        self.known = known
        self.caller: object = None
        self.seq: int | None = None
        self.size = 0
        self.all_open = True
        self.id = runtime.new_id(12) if known else ""
