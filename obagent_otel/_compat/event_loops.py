"""What asyncio knows of a loop and has no public way to ask."""

import asyncio
from collections.abc import Callable

# `get_running_loop` raises where there is none, which costs ten times as much at every callback.
running_loop: Callable[[], asyncio.AbstractEventLoop | None] = asyncio._get_running_loop


def is_finished(loop: asyncio.AbstractEventLoop) -> bool:
    """Also while `asyncio.run` waits for its threads: it will cancel no task any more."""
    return not loop.is_running() or getattr(loop, "_executor_shutdown_called", False)
