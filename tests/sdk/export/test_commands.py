import json
import signal
import subprocess
import sys
from importlib import metadata

import pytest

from obagent_otel import configure, flush
from tests.sdk.export.helpers import numbered, obagent, on_disk, once_each, wal_files
from tests.support.otlp_endpoint import HttpEndpoint, Reply
from tests.support.waiting import wait_for


@pytest.fixture
def backlog(http, emit, restart):
    """Thirty spans in three records, left by a program that has ended."""
    for start in range(0, 30, 10):
        emit(*numbered(10, start))
        flush(0)
    restart()
    assert on_disk() == 30


def checks(result):
    return {each["check"]: each for each in json.loads(result.stdout)["checks"]}


@pytest.mark.slow
def test_the_root_has_help_a_version_completion_and_a_near_match():
    assert obagent("--version").stdout == f"obagent {metadata.version('obagent-otel')}\n"
    listed = obagent("--help").stdout
    assert all(word in listed for word in ("Examples:", "  doctor ", "  import ", "  serve "))
    typed = {"_OBAGENT_COMPLETE": "bash_complete", "COMP_WORDS": "obagent doct", "COMP_CWORD": "1"}
    assert obagent(**typed).stdout == "plain,doctor\n"
    slip = obagent("docter")
    assert (slip.returncode, "Did you mean doctor?" in slip.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("absent", ["fastapi", "chdb"])
def test_a_server_command_without_its_extra_names_the_extra(absent, tmp_path):
    without = (
        f"import sys; sys.modules[{absent!r}] = None; from obagent_cli.main import main; main()"
    )
    ports = ["--port=0", "--otlp-http-port=off", "--otlp-grpc-port=off"]
    result = subprocess.run(
        [sys.executable, "-c", without, "serve", *ports],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 2
    assert 'pip install ".[embedded]"' in result.stderr
    assert "Traceback" not in result.stderr


def test_doctor_gives_each_settings_source_and_tries_the_endpoint(endpoint, home):
    endpoint.start().reply = lambda request: "authorization" not in request.headers and Reply(401)
    home.mkdir()
    (home / "config.json").write_text('{"sdk": {"project": "acme"}}')
    result = obagent("doctor", OBAGENT_API_KEY="hush")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert (result.returncode, endpoint.names) == (0, ["obagent doctor"])
    assert f"project acme {home / 'config.json'}" in lines
    assert "api_key (hidden) OBAGENT_API_KEY" in lines
    assert "timeout 10.0 default" in lines
    assert "ok key It is accepted." in lines
    assert "hush" not in result.stdout + result.stderr


def test_doctor_finds_a_wrong_key_a_slip_and_an_unwritable_wal(http, tmp_path):
    http.start().reply = lambda request: Reply(401)
    (tmp_path / "file").touch()
    result = obagent(
        "doctor",
        "--json",
        OBAGENT_API_KEY="wrong",
        OBAGENT_PROJET="acme",
        OBAGENT_WAL_DIR=str(tmp_path / "file" / "wal"),
    )
    found = checks(result)
    assert result.returncode == 1
    assert [name for name, each in found.items() if each["state"] == "problem"] == [
        "settings",
        "key",
        "wal",
    ]
    assert "OBAGENT_API_KEY" in found["key"]["fix"]
    assert "OBAGENT_WAL_DIR" in found["wal"]["fix"]


def test_doctor_finds_a_dead_or_missing_endpoint_and_measures_the_backlog(http, backlog):
    found = checks(obagent("doctor", "--json"))
    assert "obagent serve" in found["endpoint"]["fix"]
    assert "30 spans" in found["backlog"]["message"]
    assert "`obagent replay`" in found["backlog"]["fix"]

    result = obagent("doctor", "--json", OBAGENT_ENDPOINT="")
    assert (result.returncode, checks(result)["endpoint"]["state"]) == (1, "problem")
    assert f"--from {http.url}/v1/traces" in checks(result)["backlog"]["fix"]


def test_doctor_names_the_scheme_that_a_port_needs(endpoint):
    right, _, address = endpoint.start().url.partition("://")
    wrong = {"http": "grpc", "grpc": "http"}[right]
    result = obagent("doctor", "--json", OBAGENT_ENDPOINT=f"{wrong}://{address}")
    assert f"port needs {right}://" in checks(result)["endpoint"]["message"]


def test_replay_sends_the_backlog_once(http, backlog):
    down = obagent("replay")
    assert (down.returncode, "stay on disk" in down.stderr, on_disk()) == (2, True, 30)
    http.start()
    first, second = obagent("replay"), obagent("replay")
    assert (first.returncode, first.stdout) == (0, "30 spans delivered.\n")
    assert (second.returncode, second.stdout) == (0, "Nothing is waiting.\n")
    assert (http.names, wal_files()) == (numbered(30), [])


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_replay_resumes_where_it_stopped(http, backlog, monkeypatch, how):
    monkeypatch.setenv("OBAGENT_BATCH_SIZE", "1")
    http.start().reply = lambda request: http.hang()
    command = [sys.executable, "-m", "obagent_otel", "replay"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as replay:
        wait_for(lambda: len(http.requests) == 2)
        replay.send_signal(how)
        assert "Traceback" not in replay.stderr.read()
    assert on_disk() == 30 - len(http.names) < 30
    http.recover()
    assert obagent("replay").returncode == 0
    assert http.names == numbered(30)


def test_replay_changes_a_backlogs_endpoint_only_when_told(http, backlog):
    other = HttpEndpoint().start()
    untold = obagent("replay", OBAGENT_ENDPOINT=other.url)
    assert (other.names, "Not touched: 30 spans" in untold.stderr) == ([], True)
    told = obagent("replay", "--json", "--from", http.url, OBAGENT_ENDPOINT=other.url)
    other.stop()
    assert json.loads(told.stdout)["delivered"] == 30
    assert (other.names, wal_files()) == (numbered(30), [])


@pytest.mark.slow
def test_what_was_set_aside_keeps_its_reason_and_can_be_sent_later(http, backlog):
    def picky(request):
        return any(span.name == "7" for span in request.spans) and Reply(400, "unlucky")

    http.start().reply = picky
    assert obagent("replay").stdout == "29 spans delivered, 1 span set aside.\n"
    assert "HTTP 400: unlucky" in checks(obagent("doctor", "--json"))["backlog"]["message"]
    assert (obagent("replay", "--set-aside").returncode, on_disk("set_aside")) == (1, 1)
    http.recover()
    assert obagent("replay", "--set-aside").returncode == 0
    assert (http.names[-1], wal_files()) == ("7", [])


def test_replay_leaves_a_running_programs_backlog_to_it(http, emit):
    configure(api_key="wrong")
    http.start().reply = lambda request: "authorization" in request.headers and Reply(401)
    emit("a")
    wait_for(on_disk)
    result = obagent("replay")
    assert (result.returncode, "A running program" in result.stderr) == (1, True)
    http.recover()
    wait_for(flush)
    assert once_each(http.names) == ["a"]


def test_discarding_asks_first(backlog):
    assert (obagent("replay", "--discard").returncode, on_disk()) == (2, 30)
    assert obagent("replay", "--discard", "--yes").stdout == "30 spans discarded.\n"
    assert wal_files() == []
