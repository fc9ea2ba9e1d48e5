"""Releases a worse prompt under a judge and a monitor, and waits for the notice."""

import subprocess
import sys
import time
from pathlib import Path

from desk import CAREFUL, CONFIDENT, answer

from obagent_evals.client import ConsoleClient
from obagent_otel import flush

KEY = "demo-desk.desk.reply"
TICKETS = 60

console = ConsoleClient()
watch = {"project": "demo-desk", "module_key": KEY, "metric": "grounded"}
known = console.get_json("/api/monitors")["monitors"]
monitor = next((one for one in known if watch.items() <= one.items()), None)
monitor = monitor or console.post_json("/api/monitors", watch)

for order in range(2 * TICKETS):
    answer(order, CAREFUL if order < TICKETS else CONFIDENT)
if not flush(60):
    sys.exit("The runs reached no server. `obagent demo` starts one and runs this file.")

print("\nA help desk has released a new prompt. A judge reads its replies:", flush=True)
judge = ["judge", KEY, "--name", "grounded", "--scorer", "desk.py:grounded", "--yes"]
judged = subprocess.run(
    [sys.executable, "-m", "obagent_otel", *judge],
    cwd=Path(__file__).parent,
    capture_output=True,
    text=True,
)
if judged.returncode:
    sys.exit(judged.stderr)
print(f"  obagent {' '.join(judge)}\n  {judged.stdout.splitlines()[0]}\n", flush=True)

deadline, wanted = time.monotonic() + 120, {"monitor_id": monitor["id"]}
while not (notices := console.get_json("/api/monitors/notices", wanted)["notices"]):
    if time.monotonic() > deadline:
        sys.exit("The monitor has sent no notice. See the server's log.")
    time.sleep(0.5)
notice = notices[0]["body"]
print(f"The monitor says: {notice['title']}.\n{notice['text']}\n")
print(f"  The worse prompt             {console.url}/compare?key={KEY}&metric=grounded")
print(f"  The judge, to be checked     {console.url}/judge?key={KEY}&name=grounded")
print(f"  The notice                   {console.url}/monitors")
