import asyncio

import pytest

from obagent_otel import observe
from obagent_otel.events import HaltEvent, ModelResponse, ObserverAlert, ToolCallEvent
from obagent_otel.observers import Halted
from obagent_otel.streams import MemoryStream
from tests.sdk.observers.kit import FORBIDDEN, QUESTION, SAFE, Files, PathGuard, drive, names


def test_a_subscriber_outlives_runs_until_it_unsubscribes(recorded):
    stream, heard = MemoryStream(), []

    @stream.where(ToolCallEvent).where(ToolCallEvent.arguments != '"b"').subscribe()
    def subscription(event):
        heard.append(event.serialized_arguments)

    for path in "abcd":
        if path == "d":
            stream.unsubscribe(subscription)
        drive("invoke", Files().tool, path, stream=stream)
    assert heard == ["a", "c"]
    assert len(list(stream.where(ToolCallEvent).history)) == 4


def test_history_is_bounded_and_lacks_what_was_suppressed():
    stream = MemoryStream(max_events=2)
    stream.subscribe(lambda event: None, interrupt=True, condition=ToolCallEvent.name == "c")
    for name in "xabc":
        stream.send(ToolCallEvent(name))
    assert [event.name for event in asyncio.run(stream.history.get_events())] == ["a", "b"]


def test_join_and_get_follow_a_run_on_another_thread(recorded):
    stream = MemoryStream()

    async def main():
        with stream.where(ModelResponse | ObserverAlert).join(max_events=2) as events:
            async with stream.get(HaltEvent) as halt:
                arguments = {"stream": stream, "observers": [PathGuard()]}
                work = asyncio.to_thread(drive, "invoke", Files(FORBIDDEN).agent(), **arguments)
                task = asyncio.create_task(work)
                assert names([event async for event in events]) == [
                    "ModelResponse",
                    "ObserverAlert",
                ]
                assert (await halt).source == "path-guard"
                await task

    with pytest.raises(Halted):
        asyncio.run(main())


def test_an_alert_sent_from_outside_halts_the_run_that_it_names(recorded):
    stream, files, run_ids = MemoryStream(), Files(SAFE), {}

    async def work(name, go):
        async with observe.run(name, stream=stream) as run:
            run_ids[name] = run.run_id
            await go.wait()
            await files.agent().ainvoke(QUESTION)

    async def main():
        go = asyncio.Event()
        both = asyncio.gather(work("a", go), work("b", go), return_exceptions=True)
        await asyncio.sleep(0)
        await stream.send(ObserverAlert("operator", "fatal", "Stop", run_id=run_ids["b"]))
        go.set()
        return await both

    assert [type(result) for result in asyncio.run(main())] == [type(None), Halted]


def test_an_alert_sent_between_runs_halts_none(recorded):
    stream = MemoryStream()
    stream.send(ObserverAlert("operator", "fatal", "Stop"))
    drive("invoke", Files().agent(), stream=stream)
    assert recorded.run.status == "success"


def test_only_events_can_be_sent():
    with pytest.raises(TypeError, match="not a str"):
        MemoryStream().send("stop")
