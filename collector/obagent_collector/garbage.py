"""Tunes Python's garbage collector for a server."""

import gc
from typing import Final

_THRESHOLD: Final = 50_000


def collect_less_often() -> None:
    """A batch is tens of thousands of objects with no cycles, which each collection would walk.

    So are the server's imports, so call it before those, and again once the server has started.
    """
    gc.freeze()
    gc.set_threshold(_THRESHOLD, 5, 5)
