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

TEN_NODES = 0
WARM_UP_TURNS = 50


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

    def measure(self, turns, runs, *, bare=False):
        """`bare` leaves out what the tracer wraps around a run, though not what it has patched."""
        self.endpoint.received_bytes = 0
        print(json.dumps([turns, runs, bare]), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"the process of {self.name} has died"
        answer = json.loads(line)
        sent_bytes = self.endpoint.received_bytes
        assert sent_bytes or self.name in (UNTRACED, OURS_IDLE), f"{self.name} sent nothing"
        return answer | {"kb": sent_bytes / runs / 1000}


def interleaved(contestants, turns, runs, rounds):
    """Each one's measurements, with what it added to the untraced run of the same round."""
    order, found = list(contestants), {contestant.name: [] for contestant in contestants}
    for contestant in order:
        contestant.measure(min(turns, WARM_UP_TURNS), runs)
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


def median(measurements, name):
    return statistics.median(column(measurements, name))


def beside_the_peers(contestants, title, turns, runs, rounds):
    found = interleaved(contestants, turns, runs, rounds)
    base = found.pop(UNTRACED)
    rows = [
        (
            name,
            spread(column(ones, "added_ms")),
            spread(column(ones, "added_share")),
            f"{median(ones, 'kb'):,.0f}",
        )
        for name, ones in found.items()
    ]
    title = f"{title}: untraced {spread(column(base, 'cpu_ms'))} ms"
    table(title, ("Tracer", "Added CPU, ms", "Added CPU, %", "Sent, kB"), rows)
    ours = found.pop(OURS)
    cpu, size = (
        median(ours, name) / min(median(ones, name) for ones in found.values())
        for name in ("added_ms", "kb")
    )
    print(
        f"\nWe add {cpu:.2f} of the least CPU that a peer adds, and send {size:.2f} of the bytes."
    )


def as_loops_grow(contestants):
    rows = []
    for turns, rounds in ((50, 15), (150, 7), (500, 7)):
        ones = interleaved(contestants, turns, 1, rounds)[OURS]
        kb = median(ones, "kb")
        rows.append((turns, spread(column(ones, "added_share")), f"{kb:,.0f}", f"{kb / turns:.2f}"))
    table("Longer loops", ("Turns", "Added CPU, %", "Sent, kB", "kB a turn"), rows)


def with_no_endpoint(idle, blocks=11, runs_a_block=30):
    """Two processes differ by more than what is looked for here, so one alternates run by run.

    With no endpoint we patch and hook nothing, which makes a bare run in it an untraced one.
    """
    base, control = "bare", "bare again, to show the noise"
    order, shuffle = [base, OURS_IDLE, control], random.Random(0).shuffle

    def added_shares():
        shuffle(order)
        ms = {name: idle.measure(TEN_NODES, 1, bare=name != OURS_IDLE)["cpu_ms"] for name in order}
        return {name: 100 * (ms[name] / ms[base] - 1) for name in order}

    idle.measure(TEN_NODES, runs_a_block)
    found = [[added_shares() for _ in range(runs_a_block)] for _ in range(blocks)]
    rows = [(name, spread([median(one, name) for one in found])) for name in (OURS_IDLE, control)]
    table("Ten nodes with no endpoint", ("Run", "Added CPU, %"), rows)


def over_many_runs(ours):
    resident = [ours.measure(1, 1000)["resident_mib"] for _ in range(10)]
    rows = [(f"{runs:,}", f"{resident[runs // 1000 - 1]:.1f}") for runs in (1000, 5000, 10_000)]
    table("Memory", ("After runs of one turn and an answer", "Resident, MiB"), rows)


def main():
    with ExitStack() as stack:
        everyone = {name: Contestant(name, stack) for name in TRACERS}
        idle, fresh = everyone.pop(OURS_IDLE), Contestant(OURS, stack)
        beside_the_peers(everyone.values(), "Ten nodes", TEN_NODES, runs=10, rounds=15)
        beside_the_peers(everyone.values(), "A tool loop of 50 turns", 50, runs=1, rounds=15)
        as_loops_grow([everyone[UNTRACED], everyone[OURS]])
        with_no_endpoint(idle)
        over_many_runs(fresh)
