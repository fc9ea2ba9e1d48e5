import asyncio
import inspect
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from functools import partial

import pytest

import obagent_otel
from obagent_otel import observe
from obagent_otel._observers import redis_log
from obagent_otel.events import BaseEvent, HaltEvent, ModelRequest, ObserverAlert, ToolCallEvent
from obagent_otel.observers import Halted
from obagent_otel.streams import RedisStream
from tests.sdk.observers.kit import FORBIDDEN, SAFE, Files, PathGuard, collector, drive, names
from tests.support import needs
from tests.support.waiting import free_port, wait_for

redis = pytest.importorskip("redis")
HAS_UNIFIED_REPLIES = "legacy_responses" in inspect.signature(redis.Redis.__init__).parameters
UNIFIED_REPLIES = [f"protocol={n}&legacy_responses=False" for n in (2, 3) if HAS_UNIFIED_REPLIES]


class Progress(BaseEvent):
    done: int
    note: str = ""


@contextmanager
def redis_server(port, folder):
    command = [needs.program("redis-server"), "--port", str(port), "--bind", "127.0.0.1"]
    process = subprocess.Popen([*command, "--save", ""], cwd=folder, stdout=subprocess.DEVNULL)

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(is_up)
        yield f"redis://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with redis_server(free_port(), tmp_path_factory.mktemp("redis")) as address:
        yield address


@pytest.fixture
def pair(url):
    """Two ends of one stream."""
    stream = RedisStream(url)
    other = RedisStream(url, id=stream.id)
    yield stream, other
    stream.close()
    other.close()
    wait_for(lambda: not [t for t in threading.enumerate() if t.name == "obagent-redis"])


def test_another_process_catches_up_follows_and_stops_a_run(recorded, url, pair):
    operator = f"""
from obagent_otel.events import ObserverAlert, ToolCallEvent
from obagent_otel.streams import RedisStream
stream = RedisStream({url!r}, id={str(pair[0].id)!r})
for event in stream.follow(idle_s=120):
    if isinstance(event, ToolCallEvent):
        print(event.serialized_arguments, flush=True)
        if "live" in event.arguments:
            stream.send(ObserverAlert("operator", "fatal", "Enough", run_id=event.run_id))
            break
"""
    files, (halts, listener) = Files(), collector(HaltEvent)
    with pytest.raises(Halted, match="Enough"):  # noqa: SIM117
        with observe.run("a", stream=pair[0], observers=[listener]):
            files.tool.invoke("past")
            command = [sys.executable, "-c", operator]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                assert process.stdout.readline() == "past\n"
                files.tool.invoke("live")
                assert process.stdout.read() == "live\n"
            wait_for(lambda: halts)
            files.tool.invoke("too late")
    assert files.read == ["past", "live"]
    assert recorded.run.alerts[0].source == "operator"
    stored = names(pair[0].history)
    assert (stored.count("ObserverAlert"), stored.count("HaltEvent")) == (1, 1)

    drive("invoke", files.tool, "next run", stream=pair[0])
    assert recorded.runs[1].status == "success"


@pytest.mark.parametrize("how", ["invoke", "ainvoke"])
def test_a_subscriber_hears_the_same_events_as_the_runs_own_observers(recorded, pair, how):
    (stream, other), (local, listener), remote = pair, collector(), []
    other.subscribe(remote.append)
    with pytest.raises(Halted):
        files = Files("missing", "文件", FORBIDDEN)
        drive(how, files.graph(), stream=stream, observers=[PathGuard(), listener])
    wait_for(lambda: len(remote) == len(local))
    assert sorted(names(remote)) == sorted(names(local))
    for kind in (ToolCallEvent, ObserverAlert, HaltEvent):
        assert all(event in local for event in remote if isinstance(event, kind))
    request = next(event for event in remote if isinstance(event, ModelRequest))
    assert (request.content, request.run_id) == ("Read them.", recorded.run.run_id)
    assert names(asyncio.run(other.history.get_events())) == names(remote)


def test_an_old_fatal_alert_does_not_halt_a_new_run(recorded, pair):
    (stream, other), (heard, listener) = pair, collector(Progress)
    other.send(ObserverAlert("operator", "fatal", "Old"))
    assert other.flush(30)
    with observe.run("a", stream=stream, observers=[listener]):
        other.send(Progress(1))
        wait_for(lambda: heard)
    assert (recorded.run.status, heard) == ("success", [Progress(1)])


def test_only_json_of_known_events_is_read(url, pair, caplog):
    stream = pair[0]
    with redis.Redis.from_url(url) as client:
        for body in (
            b"\x80\x04K\x01.",
            b"[]",
            b'{"type":"os.system","fields":{}}',
            b'{"type":"ObserverAlert","fields":{"severity":"fatal"}}',
            b'{"type":"Progress","fields":{"done":2,"new":1}}',
        ):
            client.xadd(f"obagent:stream:{stream.id}", {"event": body})
    assert list(stream.history) == [Progress(2)]
    assert "no event class os.system" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [{"capture_content": False}, {"mask": lambda name, v: None if "secret" in str(v) else v}],
)
def test_content_is_screened_before_it_reaches_redis(url, pair, settings):
    obagent_otel.configure(**settings)
    stream = pair[0]
    drive("invoke", Files("secret").agent(), {"messages": [("user", "secret")]}, stream=stream)
    stream.send(Progress(1, "secret"))
    assert len(list(stream.history)) == 17
    with redis.Redis.from_url(url) as client:
        assert "secret" not in str(client.xrange(f"obagent:stream:{stream.id}"))


def test_events_wait_while_redis_is_down_and_arrive_when_it_is_back(recorded, tmp_path, caplog):
    port = free_port()
    stream = RedisStream(f"redis://127.0.0.1:{port}")
    with observe.run("a", stream=stream):
        Files().tool.invoke(SAFE)
        wait_for(lambda: "Redis failed" in caplog.text)
    with redis_server(port, tmp_path):
        assert stream.flush(30)
        assert names(stream.history) == [
            *("ModuleStarted", "ToolCallEvent", "ToolResultEvent", "ModuleCompleted")
        ]


def test_a_server_that_never_answers_holds_up_no_run(recorded, caplog, monkeypatch):
    # Were the run to wait for even one answer, it would outlast the test's own limit.
    monkeypatch.setattr(redis_log, "TIMEOUT_S", 3600)
    monkeypatch.setattr(redis_log, "MAX_WAITING_BYTES", 2000)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stream = RedisStream(
            f"redis://:hunter2@127.0.0.1:{silent.getsockname()[1]}", id=uuid.uuid4()
        )
        drive("ainvoke", Files(SAFE).agent(), stream=stream)
        assert recorded.run.status == "success"
        assert stream._log._waiting_bytes <= 2000

    async def close():
        await stream.close()

    monkeypatch.setattr(stream, "flush", partial(stream.flush, 0.05))
    asyncio.run(close())
    assert "16 events were dropped" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    "option", ["protocol=2", "protocol=3", "decode_responses=True", *UNIFIED_REPLIES]
)
def test_replies_are_read_whatever_the_address_asks_for(url, option):
    stream = RedisStream(f"{url}?{option}")
    stream.send(Progress(1))
    assert next(stream.follow(idle_s=60)) == Progress(1)
    assert list(stream.history) == [Progress(1)]


def test_a_bad_address_is_refused_at_once():
    with pytest.raises(ValueError, match="redis://"):
        RedisStream("localhost:6379")
