"""`make bench`. It prints the tables of `docs/reference/performance.md`.

Run it on an idle Linux machine.
"""

import argparse
import importlib

PARTS = (
    "sdk",
    "ingest",
    "keys",
    "live",
    "collectors",
    "limits",
    "reads",
    "screen",
    "retention",
    "trials",
    "judging",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", choices=PARTS, action="append")
for part in parser.parse_args().only or PARTS:
    importlib.import_module(f"tests.bench.{part}").main()
