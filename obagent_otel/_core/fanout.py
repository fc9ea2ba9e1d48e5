"""Places frames in their caller's flow, side by side when they started together."""

from typing import TYPE_CHECKING

from obagent_otel._core import process

if TYPE_CHECKING:
    from obagent_otel._core.frames import Frame
    from obagent_otel._core.modules import ModuleFrame


class FanoutGroup:
    """One place in a flow, and the frames that share it.

    A `known` fanout is a fan-out that its producer told us of. Any other grows only while all its
    members are still open, which is how `gather` and `batch` show themselves.
    """

    __slots__ = ("all_open", "caller", "id", "known", "seq", "size")

    def __init__(self, *, known: bool = False) -> None:
        self.known = known
        self.caller: ModuleFrame | None = None
        self.seq: int | None = None
        self.size = 0
        self.all_open = True
        self.id = process.new_id(12) if known else ""


def place(frame: "Frame", fanout: FanoutGroup | None) -> None:
    """Gives the frame its `seq`, and its group if it has one. Call it under the lock."""
    caller, parent = frame.caller, frame.parent
    if caller is None or parent is None:
        return
    if fanout is None or fanout.caller not in (None, caller):
        latest = parent.latest_fanout
        joins = latest is not None and latest.all_open and not latest.known
        fanout = latest if latest and joins else FanoutGroup()
    if fanout.caller is None:
        fanout.caller = caller
        # Forked children cannot agree on numbers, so theirs are left to the order of starting.
        if caller.generation == process.generation:
            fanout.seq = caller.next_seq
            caller.next_seq += 1
    elif not fanout.id:
        fanout.id = process.new_id(12)
        for sibling in caller.open_children:
            if sibling.fanout is fanout:
                sibling.touch()
    parent.latest_fanout = frame.fanout = fanout
    frame.position = fanout.size
    fanout.size += 1
    caller.open_children[frame] = None
