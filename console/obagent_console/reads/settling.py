"""Waits for settling, which gives runs their totals and scores a moment after they are stored."""

import time

from obagent_collector.store.reader import Reader


def wait_for_settling(reader: Reader, timeout_s: float = 3) -> None:
    """Gives up at the timeout, since a busy server always has traces to settle."""
    deadline = time.monotonic() + timeout_s
    while reader.unsettled() and time.monotonic() < deadline:
        time.sleep(0.05)
