import asyncio
import gc

import pytest

from obagent_otel import observe
from obagent_otel.events import ModelRequest, ObserverAlert
from obagent_otel.observers import Halted, observer
from obagent_otel.testing import ScriptedChatModel


def words():
    return (chunk.text for chunk in ScriptedChatModel(["hello there"]).stream("hi"))


async def async_words():
    async for chunk in ScriptedChatModel(["hello there"]).astream("hi"):
        yield chunk.text


def assert_the_run_held_the_call(seen, text):
    (call,) = seen.run.nodes("llm")
    assert (text, seen.run.status, call.status) == ("hello there", "success", "success")
    assert seen.run.span.end_ns >= call.span.end_ns


@pytest.mark.parametrize("body", [words, async_words])
@pytest.mark.parametrize("path", ["/async", "/sync", "/block"])
def test_fastapi(seen, body, path):
    fastapi = pytest.importorskip("fastapi")
    from fastapi.responses import StreamingResponse
    from fastapi.testclient import TestClient

    app = fastapi.FastAPI()

    @app.get("/async")
    @observe.run("chat")
    async def in_a_task():
        return StreamingResponse(body())

    @app.get("/sync")
    @observe.run("chat")
    def in_a_thread():
        return StreamingResponse(body())

    @app.get("/block")
    async def in_a_block():
        async with observe.run("chat") as run:
            return run.keep_open(StreamingResponse(body()))

    assert_the_run_held_the_call(seen, TestClient(app).get(path).text)


@pytest.mark.parametrize(
    "shape", ["response", "with context", "bare with context", "generator", "tuple"]
)
def test_flask(seen, shape):
    flask = pytest.importorskip("flask")
    app = flask.Flask(__name__)

    @app.get("/")
    @observe.run("chat")
    def chat():
        if shape == "with context":
            return flask.Response(flask.stream_with_context(words()))
        if shape == "bare with context":
            return flask.stream_with_context(words())
        if shape == "response":
            return flask.Response(words())
        return words() if shape == "generator" else (words(), 201)

    assert_the_run_held_the_call(seen, app.test_client().get("/").text)


@pytest.mark.parametrize("body", [words, async_words])
def test_django(seen, body):
    http = pytest.importorskip("django.http")
    from django.conf import settings

    if not settings.configured:
        settings.configure()
    response = observe.run("chat")(lambda: http.StreamingHttpResponse(body()))()

    async def read():
        return [chunk async for chunk in response]

    chunks = asyncio.run(read()) if response.is_async else list(response)
    assert_the_run_held_the_call(seen, b"".join(chunks).decode())


def test_a_module_that_returns_a_stream_has_it_as_its_output(seen):
    stream = observe.run("chat")(observe.llm(key="answer")(words))()

    assert (seen.runs, observe.current_run()) == ([], None)
    assert next(stream) == "hello "
    assert observe.current_run() is None
    assert_the_run_held_the_call(seen, "hello " + "".join(stream))
    answer = seen.run.module("answer")
    assert (answer.output, len(answer.flow)) == ("hello there", 1)


@pytest.mark.parametrize("chunks_read", [0, 1])
def test_a_stream_that_is_dropped_ends_its_run_as_interrupted(seen, chunks_read):
    stream = observe.run("chat")(words)()
    for _ in range(chunks_read):
        next(stream)
    del stream
    gc.collect()

    assert seen.run.status == "interrupted"


def test_an_error_or_a_halt_in_the_stream_is_the_runs(seen):
    guard = observer(ModelRequest, lambda event: ObserverAlert("guard", "fatal", "no"))
    with pytest.raises(Halted):
        list(observe.run("halts", observers=[guard])(words)())
    with pytest.raises(ZeroDivisionError):
        list(observe.run("fails")(lambda: (1 / n for n in (1, 0)))())

    assert [run.status for run in seen.runs] == ["halted", "failed"]


def test_a_generator_that_was_primed_is_handed_back_as_it_is(seen):
    def echo():
        yield (yield)

    async def async_echo():
        yield (yield)

    async def main():
        primed = async_echo()
        await anext(primed)
        return await observe.run("b")(lambda: primed)().asend(2)

    primed = echo()
    next(primed)
    assert (observe.run("a")(lambda: primed)().send(1), asyncio.run(main())) == (1, 2)


def test_keep_open_says_when_there_is_no_stream(seen, caplog):
    with observe.run("chat") as run:
        assert run.keep_open("text") == "text"

    assert seen.run.status == "success"
    assert "found no stream in a str" in caplog.text
