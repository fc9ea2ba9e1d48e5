"""The first screen of a long run in a browser, here and in Phoenix, each with only that run."""

import random
import statistics
import time

from tests.bench import generator, traffic
from tests.bench.figures import spread, table
from tests.bench.phoenix import REQUIREMENT, Phoenix
from tests.bench.processes import cpu_s, cpu_when_quiet_s
from tests.support.browser import launched, opened_page
from tests.support.needs import ROOT
from tests.support.server import Server
from tests.support.spans import request_of
from tests.support.waiting import wait_for

ROUNDS = 3
# More than the server keeps in memory.
_OTHER_RUNS = 8
_TIMEOUT_MS = 600_000


def first_screen(chromium, process, url):
    """Milliseconds on the clock, of the server's CPU and of the browser's, until a step is painted.

    The browser's context is new, so it has nothing cached.
    """
    devtools = chromium.new_browser_cdp_session()

    def browser_s():
        found = devtools.send("SystemInfo.getProcessInfo")["processInfo"]
        return {each["id"]: each["cpuTime"] for each in found}

    with opened_page(chromium) as page:
        cpu_when_quiet_s(process)
        browser_before, server_before, started = browser_s(), cpu_s(process), time.perf_counter()
        page.goto(url, wait_until="commit")
        page.get_by_text("retrieve").locator("visible=true").first.wait_for(timeout=_TIMEOUT_MS)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        wall_s, server_s = time.perf_counter() - started, cpu_s(process) - server_before
        used_s = sum(now - browser_before.get(pid, 0) for pid, now in browser_s().items())
    return wall_s * 1000, server_s * 1000, used_s * 1000


def batches(run):
    return (request_of(run.spans[at : at + 500]) for at in range(0, len(run.spans), 500))


def main():
    run = generator.long_run()
    others = [traffic.agent_run(random.Random(n), 20, run.start_ns) for n in range(_OTHER_RUNS)]
    # Phoenix takes minutes to store the run, so its folder is kept.
    folder = ROOT / ".cache" / "bench" / f"{REQUIREMENT}-{run.id}"
    with Server() as server, Phoenix(folder) as phoenix, launched() as chromium:
        for request in (*batches(run), *(other.request() for other in others)):
            server.send(request)
        assert server.request("POST", "/api/import?settle=true", body=b"").status == 200
        if phoenix.count() < len(run.spans):
            for request in batches(run):
                phoenix.send(request.SerializeToString())
            wait_for(lambda: phoenix.count() == len(run.spans), timeout_s=900, interval_s=1)

        ours, theirs = [], []
        for _ in range(1 + ROUNDS):
            for other in others:
                server.get_json(f"/api/runs/{other.id}/flat")
            ours.append(first_screen(chromium, server.process, f"{server.url}/runs/{run.id}"))
            address = f"{phoenix.url}/redirects/traces/{run.id}"
            theirs.append(first_screen(chromium, phoenix.process, address))

    rows = []
    # The first round only warms up.
    for name, own, other in zip(
        ("On the clock", "The server's CPU", "The browser's CPU"),
        zip(*ours[1:], strict=True),
        zip(*theirs[1:], strict=True),
        strict=True,
    ):
        share = statistics.median(own) / statistics.median(other)
        rows.append((name, spread(own, 0), spread(other, 0), f"{share:.1%}"))
    title = f"The first screen of a run of {len(run.spans):,} spans, over {ROUNDS} rounds"
    table(title, ("", "obagent, ms", "Phoenix, ms", "Ours as a share"), rows)
