"""From a release that fails to a fix that is shown to work: the cause, a dataset and a trial."""

import sys

from traffic import AGENT, TAX, send

import obagent_otel
from obagent_evals.client import ConsoleClient
from obagent_otel.config import sdk_config

KEY, DATASET = f"{AGENT}.amount", "failed-refunds"


def released(price, country):
    return round(price * (1 + TAX[country]), 2)


def fixed(price, country):
    return round(price * (1 + TAX.get(country, 0)), 2)


if not sdk_config().endpoint:
    sys.exit("Set OBAGENT_ENDPOINT. `obagent demo` starts a server and runs this file.")
send(sdk_config().endpoint)

console = ConsoleClient()
[cause] = console.get_json("/api/failures", {"key": KEY})["groups"]
failures = {"key": KEY, "cause": cause["cause"]}
console.post_json("/api/datasets/add", {"name": DATASET, "choice": failures})
result = obagent_otel.trial(KEY, fixed, baseline=released, dataset=DATASET, quiet=True)

print(f"\nA shop's refunds have failed {cause['failures']} times since its last release.")
print(f"On those cases, a trial finds the fix {result.verdict}.\n")
print(f"  Which change to suspect      {console.url}/compare?key={AGENT}&by=release")
print(f"  Why it fails                 {console.url}/modules/{KEY}")
print(f"  Its failures, as a dataset   {console.url}/dataset?project=demo-shop&name={DATASET}")
print(f"  The trial of the fix         {result.url}")
