"""Places frames in their caller's flow, side by side when they started together."""

from typing import TYPE_CHECKING

from obagent_otel._recording import process

if TYPE_CHECKING:
    from obagent_otel._recording.frames import Frame
    from obagent_otel._recording.modules import ModuleFrame


class Wave:
    """One place in a flow, and the frames that share it.

    A `known` wave is a fan-out that its producer told us of. Any other grows only while all its
    members are still open, which is how `gather` and `batch` show themselves.
    """

    __slots__ = ("all_open", "caller", "group", "known", "seq", "size")

    def __init__(self, *, known: bool = False) -> None:
        self.known = known
        self.caller: ModuleFrame | None = None
        self.seq: int | None = None
        self.size = 0
        self.all_open = True
        self.group = process.new_id(12) if known else ""


def place(frame: "Frame", wave: Wave | None) -> None:
    """Gives the frame its `seq`, and its group if it has one. Call it under the lock."""
    caller, parent = frame.caller, frame.parent
    if caller is None or parent is None:
        return
    if wave is None or wave.caller not in (None, caller):
        latest = parent.latest_wave
        joins = latest is not None and latest.all_open and not latest.known
        wave = latest if latest and joins else Wave()
    if wave.caller is None:
        wave.caller = caller
        # Forked children cannot agree on numbers, so theirs are left to the order of starting.
        if caller.generation == process.generation:
            wave.seq = caller.next_seq
            caller.next_seq += 1
    elif not wave.group:
        wave.group = process.new_id(12)
        for sibling in caller.open_children:
            if sibling.wave is wave:
                sibling.touch()
    parent.latest_wave = frame.wave = wave
    frame.position = wave.size
    wave.size += 1
    caller.open_children[frame] = None
