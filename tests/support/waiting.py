import socket
import time


def wait_for(condition, timeout_s=30, interval_s=0.05):
    """The first truthy result of `condition()`. The deadline is generous: it is no speed test."""
    deadline = time.monotonic() + timeout_s
    while True:
        asked_at = time.monotonic()
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        # A costly question must leave the CPU to the work that it waits for.
        time.sleep(max(interval_s, min(time.monotonic() - asked_at, 1)))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
