"""A trial of 10,000 examples against one of 1,000, offline and on a server."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.bench.figures import table
from tests.bench.processes import cpu_when_quiet_s, peak_resident_mib
from tests.support.server import OBAGENT, Server

SIZES = (10, 1_000, 10_000)
APP = """
from obagent_otel import observe

@observe.code(key="double")
def old(n):
    return 2 * n + (n % 10 == 1)

@observe.code(key="double")
def new(n):
    return 2 * n + (n % 50 == 2)
"""
SIDES = ["--candidate", "app.py:new", "--baseline", "app.py:old", "--yes"]
FILES = ["--report", "report.md", "--junit", "junit.xml"]


def measured(folder, size, options, env):
    """The command's own CPU seconds and peak MiB."""
    arguments = ["trial", "shop.till.double", *SIDES, *FILES, *options]
    with (folder / "log").open("w+") as log:
        process = subprocess.Popen(
            [*OBAGENT, *arguments], cwd=folder, env=env, stdout=log, stderr=log
        )
        # Not `ru_maxrss`, which starts from the peak of the process that forked.
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            # One that is exiting has no memory to report.
            with suppress(TypeError):
                peak_mib = peak_resident_mib(process)
            time.sleep(0.02)
        _pid, status, usage = ended
        process.returncode = status
        log.seek(0)
        printed = log.read()
    assert status == 0 and f"{2 * size:,} of {2 * size:,} done" in printed, printed
    return f"{usage.ru_utime + usage.ru_stime:.1f}", f"{peak_mib:.0f}"


def on_a_server(server, folder, size):
    """With the server's CPU seconds for the trial, and for the dataset's page afterwards."""
    path = f"/api/datasets/import?name=d{size}&key=shop.till.double"
    assert server.request("POST", path, body=(folder / f"{size}.jsonl").read_bytes()).status == 200
    began = cpu_when_quiet_s(server.process)
    own = measured(folder, size, ["--dataset", f"d{size}"], server.env)
    ended = cpu_when_quiet_s(server.process)
    assert server.request("GET", f"/dataset?name=d{size}").status == 200
    return *own, f"{ended - began:.1f}", f"{cpu_when_quiet_s(server.process) - ended:.1f}"


def main():
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "app.py").write_text(APP)
        for size in SIZES:
            lines = (json.dumps({"slots": {"n": n}, "expected": 2 * n}) for n in range(size))
            (folder / f"{size}.jsonl").write_text("\n".join(lines))
            own = measured(folder, size, ["--dataset", f"{size}.jsonl", "--offline"], None)
            rows.append(["offline", f"{size:,}", *own, "", ""])
        with Server() as server:
            rows += [["on a server", f"{n:,}", *on_a_server(server, folder, n)] for n in SIZES]
    header = ["Trial", "Examples", "Command, CPU s", "Command, MiB", "Server, CPU s", "Page, CPU s"]
    table("A trial by the size of its dataset", header, rows)
