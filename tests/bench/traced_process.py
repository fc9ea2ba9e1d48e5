"""One tracer in a process of its own. It answers each line of JSON with what those runs cost."""

import functools
import json
import sys
import time
from pathlib import Path

from tests.bench import workloads
from tests.bench.tracers import TRACERS, Tracing


def resident_mib():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * 4 / 1024


switched_on = TRACERS[sys.argv[1]].start(sys.argv[2])
build = functools.cache(workloads.build)
for line in sys.stdin:
    turns, runs, is_bare = json.loads(line)
    tracing = Tracing() if is_bare else switched_on
    workload = build(turns)
    # Every thread of the process counts, so export is included.
    started_s = time.process_time()
    for _ in range(runs):
        tracing.run(workload)
    tracing.flush()
    cpu_ms = (time.process_time() - started_s) * 1000 / runs
    print(json.dumps({"cpu_ms": cpu_ms, "resident_mib": resident_mib()}), flush=True)
