"""What a real `obagent serve` costs when little happens: a trickle, a long run, an open tab."""

import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.bench import traffic
from tests.bench.figures import table
from tests.bench.floor import Floor
from tests.bench.processes import cpu_s, cpu_when_quiet_s
from tests.support.browser import launched, opened_page
from tests.support.server import Server
from tests.support.spans import request_of

# Twice the longest that an embedded store puts anything off, so that all the work falls in it.
WINDOW_S = 60
SHORT, LONG = 10, 10_000
WATCHED = 200

chance = random.Random(0)


def share(process, send, per_second=1):
    """Of one core, while `send` is called at that rate."""
    before_s, started_s = cpu_s(process), time.monotonic()
    for turn in range(WINDOW_S * per_second):
        send()
        time.sleep(max(started_s + (turn + 1) / per_second - time.monotonic(), 0))
    return (cpu_s(process) - before_s) / (time.monotonic() - started_s)


def side_by_side(*measures):
    """They are light, so they run at once, under the same load of the machine."""
    with ThreadPoolExecutor(len(measures)) as pool:
        return [each.result() for each in [pool.submit(measure) for measure in measures]]


def trickle(stack):
    server = stack.enter_context(Server())
    floor = stack.enter_context(Floor(stack.enter_context(tempfile.TemporaryDirectory())))
    runs = [traffic.agent_run(chance, 7).request().SerializeToString() for _ in range(3 * WINDOW_S)]
    ours, theirs = iter(runs), iter(runs)
    for _ in range(WINDOW_S):
        server.send(next(ours))
        floor.store([next(theirs)])
    server.sql("SELECT 1")
    cpu_when_quiet_s(server.process)
    shares = side_by_side(
        lambda: share(server.process, lambda: server.send(next(ours)), 2),
        lambda: share(floor.process, lambda: floor.store([next(theirs)]), 2),
    )
    assert server.sql("SELECT count() AS n FROM oa_run") == [{"n": len(runs)}]
    return "Two runs of 7 spans a second", "the floor", *shares


class GrowingRun:
    """A run that has `size` spans on a server of its own, and more to send."""

    def __init__(self, stack, build, size):
        self.server, self.trace = stack.enter_context(Server()), build(chance, size + 2 * WINDOW_S)
        root, *rest = self.trace.spans
        # Ours is open, and a foreign producer sends its root last.
        first = [self.trace.marker(root)] if "obagent.run_id" in root.attributes else []
        self.sent, self._rest = size - 1, iter(rest[size - 1 :])
        for at in range(0, size - 1, 500):
            self.server.send(request_of(first + rest[at : min(at + 500, size - 1)]))
        self.wait_until_shown()
        cpu_when_quiet_s(self.server.process)

    def grow(self):
        self.server.send(request_of([next(self._rest)]))
        self.sent += 1

    def share(self):
        return share(self.server.process, self.grow)

    def wait_until_shown(self):
        sql = "SELECT sum(instances + llm_calls + tool_calls) - 1 AS steps FROM oa_run"
        deadline = time.monotonic() + 120
        while self.server.sql(sql) != [{"steps": self.sent}]:
            assert time.monotonic() < deadline, (self.server.sql(sql), self.sent)
            time.sleep(0.5)


def growth(stack, whose, build):
    runs = [GrowingRun(stack, build, size) for size in (LONG, SHORT)]
    shares = side_by_side(*(run.share for run in runs))
    for run in runs:
        run.wait_until_shown()
    return f"One span a second in {whose} of {LONG:,}", f"one of {SHORT}", *shares


def tab(stack):
    """The server's CPU with a tab on a run, less that of one which gets such spans unwatched."""
    watched, unwatched = (GrowingRun(stack, traffic.agent_run, WATCHED) for _ in range(2))
    page = stack.enter_context(opened_page(stack.enter_context(launched())))
    page.goto(f"{watched.server.url}/runs/{watched.trace.id}")
    first = page.locator("#run").get_attribute("data-revision")
    growing = side_by_side(watched.share, unwatched.share)
    assert page.locator("#run").get_attribute("data-revision") != first
    quiet = side_by_side(
        *(lambda run=run: share(run.server.process, lambda: None) for run in (watched, unwatched))
    )
    return [
        (f"A live run of {WATCHED} that {how}", *(f"{each:.1%}" for each in (ours - bare, bare)))
        for how, (ours, bare) in (("gets a span a second", growing), ("gets none", quiet))
    ]


def main():
    rows = []
    for measure in (
        trickle,
        lambda stack: growth(stack, "a run of ours", traffic.agent_run),
        lambda stack: growth(stack, "a foreign trace", traffic.foreign_run),
    ):
        with ExitStack() as stack:
            what, other, ours, theirs = measure(stack)
        rows.append((what, f"{ours:.1%}", f"{other}: {theirs:.1%}", f"{ours / theirs:.1f}"))
    table(f"Light load, over {WINDOW_S} s", ("", "Of a core", "Beside", "Ratio"), rows)
    with ExitStack() as stack:
        table("An open tab", ("", "The tab adds, of a core", "Without it"), tab(stack))
