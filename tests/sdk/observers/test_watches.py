import asyncio
import threading
from contextlib import contextmanager, suppress

import pytest
from langchain_core.runnables import RunnableLambda

import obagent_otel
from obagent_otel import observe
from obagent_otel.events import BaseEvent, ObserverAlert
from obagent_otel.observers import BaseObserver, Halted
from obagent_otel.streams import MemoryStream
from obagent_otel.watch import (
    AllOf,
    AnyOf,
    CadenceWatch,
    CronWatch,
    DelayWatch,
    EventWatch,
    IntervalWatch,
    Sequence,
)
from tests.sdk.observers.kit import FORBIDDEN, QUESTION, SAFE, Files, PathGuard
from tests.support.waiting import wait_for


class Mark(BaseEvent):
    text: str


def on(letter):
    return EventWatch((Mark.text >= letter) & (Mark.text < letter + "z"))


class Log(BaseObserver):
    """`fired` has the time of each firing, and the texts of its events."""

    def __init__(self, watch, clock, **options):
        super().__init__("log", watch, **options)
        self.clock, self.fired = clock, []

    def process(self, events, ctx):
        self.fired.append((self.clock.now(), " ".join(event.text for event in events)))


@contextmanager
def playing(log):
    """Gives a function that takes a script: a text is an event, and a number is seconds."""
    stream = MemoryStream()

    def play(*script):
        for step in script:
            stream.send(Mark(step)) if isinstance(step, str) else log.clock.advance(step)

    with observe.run("a", observers=[log], stream=stream):
        yield play


CASES = {
    "event": (on("a"), ["a1", "b", 1, "a2"], [(0, "a1"), (1, "a2")]),
    "count": (CadenceWatch(2, condition=Mark), [*"abcde", 99], [(0, "a b"), (0, "c d")]),
    "wait runs from the first event": (
        CadenceWatch(max_wait=5, condition=Mark),
        [20, "a", 4, "b", 30, "c", 5],
        [(25, "a b"), (59, "c")],
    ),
    "a full batch cancels the wait": (
        CadenceWatch(2, 5, condition=Mark),
        ["a", 1, "b", 1, "c", 10],
        [(1, "a b"), (7, "c")],
    ),
    "interval": (IntervalWatch(10), [9, "a", 26], [(10, ""), (20, ""), (30, "")]),
    "delay": (DelayWatch(10), [99], [(10, "")]),
    # The clock starts on a Friday at 08:58:30.
    "cron step": (CronWatch("0-10/5 9 * * *"), [3600], [(90, ""), (390, ""), (690, "")]),
    "cron weekdays": (CronWatch("0 9 * * MON-FRI"), [3 * 86400 + 100], [(90, ""), (259290, "")]),
    "all of keeps the latest, in the order given": (
        AllOf(on("a"), on("b")),
        ["b1", "b2", "a1", "a2", 1, "b3"],
        [(0, "a1 b2"), (1, "a2 b3")],
    ),
    "any of": (AnyOf(on("a"), DelayWatch(3)), ["a", "b", 5], [(0, "a"), (3, "")]),
    "sequence": (
        Sequence(on("a"), on("b")),
        ["b0", "a1", "c", "a2", "b1", "b2", "a3", 1, "b3"],
        [(0, "a1 b1"), (1, "a3 b3")],
    ),
    "one event is one step": (Sequence(on("a"), on("a")), ["a1", "a2", "a3"], [(0, "a1 a2")]),
    "a step's timer starts at its turn": (
        Sequence(on("a"), DelayWatch(5)),
        [20, "a1", 20, "a2", 20],
        [(25, "a1"), (45, "a2")],
    ),
    "nested": (
        AllOf(Sequence(on("a"), on("b")), AnyOf(on("c"), IntervalWatch(10))),
        ["a1", "b1", 15, "c", "a2", "b2"],
        [(10, "a1 b1"), (15, "a2 b2 c")],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_watch_fires_the_same_in_each_run_and_stops_with_it(fake_clock, case):
    watch, script, expected = CASES[case]
    log = Log(watch, fake_clock)
    for _ in range(2):
        fake_clock.seconds, log.fired = 0, []
        with playing(log) as play:
            play(*script)
        assert (log.fired, fake_clock.due) == (expected, {})


def test_an_interval_starts_again_when_its_callback_returns(fake_clock):
    class Slow(Log):
        def process(self, events, ctx):
            super().process(events, ctx)
            self.clock.seconds += 25

    log = Slow(IntervalWatch(10), fake_clock)
    with playing(log) as play:
        play(90)
    assert [time for time, _ in log.fired] == [10, 45, 80]


def test_a_window_can_span_runs(fake_clock):
    log = Log(CadenceWatch(3, 10, condition=Mark), fake_clock, across_runs=True)
    for script in (["a", "b"], ["c", "d", 4], [7]):
        with playing(log) as play:
            play(*script)
    assert log.fired == [(0, "a b c"), (10, "d")]


def test_a_shared_timer_fires_once_however_many_runs_are_open(fake_clock):
    log = Log(IntervalWatch(10), fake_clock, across_runs=True)
    with playing(log) as play:
        with playing(log):
            play(25)
        play(10)
    assert [time for time, _ in log.fired] == [10, 20, 30]


def test_a_modules_timer_stops_with_the_module(fake_clock):
    log = Log(IntervalWatch(10), fake_clock)
    with observe.run("a"):
        with observe.module("m", observers=[log]):
            fake_clock.advance(15)
        fake_clock.advance(99)
    assert log.fired == [(10, "")]


@pytest.mark.parametrize("path", [SAFE, FORBIDDEN, "missing"])
def test_the_timers_of_a_call_in_no_run_stop_with_the_call(fake_clock, path):
    obagent_otel.configure(observers=[Log(IntervalWatch(10), fake_clock), PathGuard()])
    files = Files(path)
    chain = RunnableLambda(lambda path: fake_clock.due and files.tool.invoke(path))
    for runnable, given in [(files.tool, path), (chain, path), (files.agent(), QUESTION)]:
        with suppress(Halted, FileNotFoundError):
            runnable.invoke(given)
        with suppress(Halted, FileNotFoundError):
            asyncio.run(runnable.ainvoke(given))
        assert fake_clock.due == {}
    assert len(files.read) == (0 if path == FORBIDDEN else 6)


def test_a_watch_can_be_armed_on_a_stream_by_hand(fake_clock):
    stream, fired, watch = MemoryStream(), [], CadenceWatch(max_wait=5)
    watch.arm(stream, lambda events, ctx: fired.append(events))
    stream.send(Mark("a"))
    fake_clock.advance(5)
    stream.send(Mark("b"))
    assert watch.is_armed
    watch.disarm()
    stream.send(Mark("c"))
    assert (fired, fake_clock.due, watch.is_armed) == ([[Mark("a")]], {}, False)


def test_a_watch_of_the_users_own_keeps_its_progress_for_each_run(fake_clock):
    class EverySecond:
        def __init__(self):
            self.events = []

        def arm(self, stream, callback):
            async def hear(event, ctx):
                self.events.append(event)
                if len(self.events) % 2 == 0:
                    await callback(self.events[-2:], ctx)

            self.stream, self.id = stream, stream.subscribe(hear, condition=Mark)

        def disarm(self):
            self.stream.unsubscribe(self.id)

    log = Log(EverySecond(), fake_clock)
    for script in ("abc", "def"):
        with playing(log) as play:
            play(*script)
    assert log.fired == [(0, "a b"), (0, "d e")]


@pytest.mark.parametrize(
    "make",
    [
        CadenceWatch,
        lambda: CadenceWatch(0),
        lambda: CadenceWatch(max_wait=-1),
        lambda: IntervalWatch(0),
        lambda: DelayWatch(float("nan")),
        lambda: CronWatch("61 * * * *"),
        lambda: CronWatch("* * * *"),
        lambda: CronWatch("* * * * * *"),
        lambda: CronWatch("0 0 30 2 *"),
        AllOf,
    ],
)
def test_a_watch_that_could_never_work_fails_when_it_is_made(make):
    with pytest.raises(ValueError):
        make()


class Deadline(BaseObserver):
    def __init__(self):
        super().__init__("deadline", AnyOf(DelayWatch(0.01), IntervalWatch(3600)))
        self.thread = None

    async def process(self, events, ctx):
        await ctx.send(ObserverAlert(self.name, "fatal", f"Over {ctx.variables['limit']}"))
        self.thread = threading.current_thread()


def timer_threads():
    return [t for t in threading.enumerate() if t.name in ("obagent-clock", "obagent-timer")]


def test_a_real_timer_halts_a_sync_program_and_its_threads_end(recorded):
    deadline, files = Deadline(), Files()
    scope = observe.run("a", observers=[deadline], variables={"limit": "time"})
    with pytest.raises(Halted, match="Over time"), scope:
        wait_for(lambda: deadline.thread)
        files.tool.invoke(SAFE)
    assert files.read == []
    wait_for(lambda: not timer_threads())


def test_a_real_timer_calls_back_on_an_async_programs_loop(recorded):
    deadline = Deadline()

    async def main():
        async with observe.run("a", observers=[deadline], variables={"limit": "time"}):
            await asyncio.to_thread(wait_for, lambda: deadline.thread)

    with pytest.raises(Halted):
        asyncio.run(main())
    assert deadline.thread is threading.main_thread()
