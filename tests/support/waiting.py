import socket
import time


def wait_for(condition, timeout_s=30, interval_s=0.05):
    """The first truthy result of `condition()`. The deadline is generous: it is no speed test."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        time.sleep(interval_s)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
