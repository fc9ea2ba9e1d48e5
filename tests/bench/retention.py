"""Retention of the oldest day, on a copy of the stores that the reads use, while spans arrive."""

import random
import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from tests.bench import generator, traffic
from tests.bench.figures import table
from tests.bench.processes import cpu_s, cpu_when_quiet_s
from tests.support.server import Server

DAYS = 100


def write_ms(server, chance):
    request = traffic.agent_run(chance, 20, time.time_ns()).request()
    started_s = time.perf_counter()
    server.send(request)
    return (time.perf_counter() - started_s) * 1000


def large_files(folder):
    return {file.stat().st_ino: file.stat().st_size for file in folder.glob("store/*/*/*/*.bin")}


def measure(folder, days):
    chance = random.Random(1)
    cutoff = generator.DAY - timedelta(days=days - 2)
    with Server(data_dir=folder) as server, ThreadPoolExecutor(1) as pool:
        cpu_when_quiet_s(server.process)
        usual = [write_ms(server, chance) for _ in range(30)]
        files, before_s, started_s = large_files(folder), cpu_s(server.process), time.perf_counter()
        body = {"before": cutoff.isoformat()}
        deleting = pool.submit(server.request, "POST", "/api/delete", json=body, timeout=3600)
        during = []
        while not deleting.done():
            during.append(write_ms(server, chance))
            time.sleep(0.1)
        wall_s, used_s = time.perf_counter() - started_s, cpu_s(server.process) - before_s
        written = sum(size for file, size in large_files(folder).items() if file not in files)
        traces = deleting.result().json()["traces"]
    assert traces > 4000

    def latency(samples):
        return f"{statistics.median(samples):.0f}, at most {max(samples):.0f}"

    return [
        ("Traces deleted", f"{traces:,}"),
        ("Seconds, and of CPU with the writes", f"{wall_s:.1f}, {used_s:.1f}"),
        ("MiB written, of those stored", f"{written / 2**20:.0f} of {sum(files.values()) >> 20:,}"),
        ("A write before, median ms", latency(usual)),
        ("A write meanwhile, median ms", latency(during)),
    ]


def main(source=None, days=DAYS):
    source = source or generator.data_dir(days)
    copy = source.with_name("retention")
    shutil.rmtree(copy, ignore_errors=True)
    try:
        subprocess.run(["cp", "--archive", "--reflink=auto", source, copy], check=True)
        table(f"Retention of one day out of {days}", ("", "Measured"), measure(copy, days))
    finally:
        shutil.rmtree(copy, ignore_errors=True)
