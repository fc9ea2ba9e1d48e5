"""A user's program. For each number on its input it makes that many runs, of ten spans each."""

import sys
import time

from obagent_otel import observe

name, pause_s = sys.argv[1], float(sys.argv[2])
made = 0
print("ready", flush=True)
for line in sys.stdin:
    for _ in range(int(line)):
        with observe.run(agent="sender", objective=f"{name}/{made}"):
            for step in range(9):
                with observe.module("step", kind="code") as module:
                    module.set_output(f"{name}/{made}/{step}")
            # A pause within the run lets faults fall between its spans, and makes markers.
            time.sleep(pause_s)
        made += 1
