"""What tracing adds to a program: CPU of the whole process, bytes sent, and memory."""

import gzip
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.bench.environments import python_with
from tests.bench.figures import spread, table
from tests.bench.tracers import OURS, OURS_IDLE, TRACERS, UNTRACED
from tests.support.needs import ROOT

ROUNDS = 21
TEN_NODES = 0


class CountingEndpoint(BaseHTTPRequestHandler):
    """Takes anything, and counts its bytes before compression."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_compressed = self.headers.get("Content-Encoding") == "gzip"
        self.server.received_bytes += len(gzip.decompress(body) if is_compressed else body)
        answer = b"{}" * ("json" in self.headers.get("Content-Type", ""))
        self.send_response(200)
        self.send_header("Content-Type", self.headers.get("Content-Type", ""))
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


class Contestant:
    def __init__(self, name, stack):
        self.name = name
        self.endpoint = ThreadingHTTPServer(("127.0.0.1", 0), CountingEndpoint)
        threading.Thread(target=self.endpoint.serve_forever, daemon=True).start()
        stack.callback(self.endpoint.shutdown)
        needs = TRACERS[name].requirements
        python = python_with(*needs, "langchain", "langgraph") if needs else sys.executable
        url = f"http://127.0.0.1:{self.endpoint.server_port}"
        # A home and an environment of its own, so that no setting sends anything elsewhere.
        home = stack.enter_context(tempfile.TemporaryDirectory())
        self.process = stack.enter_context(
            subprocess.Popen(
                [python, "-m", "tests.bench.traced_process", name, url],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # Some peers warn at every span.
                stderr=subprocess.DEVNULL if needs else None,
                text=True,
                cwd=ROOT,
                env={"HOME": home, "PATH": os.defpath, "PYTHONHASHSEED": "0"},
            )
        )

    def measure(self, turns, runs):
        self.endpoint.received_bytes = 0
        print(turns, runs, file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        sent_bytes = self.endpoint.received_bytes
        assert sent_bytes or self.name in (UNTRACED, OURS_IDLE), f"{self.name} sent nothing"
        return answer | {"kb": sent_bytes / runs / 1000}


def interleaved(contestants, turns, runs, rounds=ROUNDS):
    """Each one's measurements, with what it added to the untraced run of the same round."""
    order, found = list(contestants), {contestant.name: [] for contestant in contestants}
    for contestant in order:
        contestant.measure(turns, runs)
    for number in range(rounds):
        random.Random(number).shuffle(order)
        measured = {contestant.name: contestant.measure(turns, runs) for contestant in order}
        base_ms = measured[UNTRACED]["cpu_ms"]
        for name, one in measured.items():
            added_ms = one["cpu_ms"] - base_ms
            found[name].append(
                one | {"added_ms": added_ms, "added_share": 100 * added_ms / base_ms}
            )
    return found


def column(measurements, name):
    return [one[name] for one in measurements]


def beside_the_peers(contestants, title, turns, runs):
    found = interleaved(contestants, turns, runs)
    base = found.pop(UNTRACED)
    rows = [
        (
            name,
            spread(column(ones, "added_ms")),
            spread(column(ones, "added_share")),
            f"{statistics.median(column(ones, 'kb')):,.0f}",
        )
        for name, ones in found.items()
    ]
    title = f"{title}: untraced {spread(column(base, 'cpu_ms'))} ms"
    table(title, ("Tracer", "Added CPU, ms", "Added CPU, %", "Sent, kB"), rows)


def as_loops_grow(contestants):
    rows = []
    for turns, rounds in ((50, 11), (150, 7), (500, 5)):
        ones = interleaved(contestants, turns, 1, rounds)[OURS]
        kb = statistics.median(column(ones, "kb"))
        rows.append((turns, spread(column(ones, "added_share")), f"{kb:,.0f}", f"{kb / turns:.2f}"))
    table("Longer loops", ("Turns", "Added CPU, %", "Sent, kB", "kB a turn"), rows)


def over_many_runs(ours):
    resident = [ours.measure(TEN_NODES, 1000)["resident_mib"] for _ in range(10)]
    rows = [(f"{runs:,}", f"{resident[runs // 1000 - 1]:.1f}") for runs in (1000, 5000, 10_000)]
    table("Memory", ("After runs of ten nodes", "Resident, MiB"), rows)


def main():
    with ExitStack() as stack:
        everyone = {name: Contestant(name, stack) for name in TRACERS}
        beside_the_peers(everyone.values(), "Ten nodes", TEN_NODES, runs=25)
        beside_the_peers(everyone.values(), "A tool loop of 50 turns", 50, runs=1)
        as_loops_grow([everyone[UNTRACED], everyone[OURS]])
        over_many_runs(Contestant(OURS, stack))
