"""What another process has used, as Linux counts it over all its threads."""

import re
import time
from pathlib import Path

_QUIET_S = 0.5
_QUIET_SHARE = 0.05


def cpu_s(process):
    """From the process's own clock, as `clock_getcpuclockid` names it. /proc counts only ticks."""
    return time.clock_gettime(~process.pid << 3 | 2)


def peak_resident_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def cpu_when_quiet_s(process, timeout_s=60):
    """Waits for the work that follows a request, such as merges, so that it is counted too."""
    deadline, before_s = time.monotonic() + timeout_s, cpu_s(process)
    while True:
        time.sleep(_QUIET_S)
        after_s = cpu_s(process)
        if after_s - before_s <= _QUIET_S * _QUIET_SHARE or time.monotonic() > deadline:
            return after_s
        before_s = after_s
