"""`obagent trial` as a process, and the example that goes the whole way."""

import json
import os
import pty
import re
import signal
import subprocess

import pytest
from click.testing import CliRunner

import obagent_otel
from obagent_cli.main import main
from obagent_otel import observe, testing
from tests.support.needs import ROOT
from tests.support.programs import run_python
from tests.support.server import OBAGENT
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

APP = """
import os, pathlib, time

def broken(n):
    print("noise")
    with open("calls", "a") as calls:
        calls.write(f"{n}\\n")
    while n == 15 and pathlib.Path("hold").exists():
        time.sleep(0.01)
    return -1

def exact(output, n):
    return output == 2 * n
"""
TRY_BROKEN = ["--candidate", "app.py:broken", "--scorer", "app:exact", "--concurrency", "1"]


@observe.code
def double(n):
    return 2 * n


@pytest.fixture
def key(shop, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    shop.serve(double, range(10, 20))
    return shop.key("double")


def calls(folder):
    return (folder / "calls").read_text().split() if (folder / "calls").exists() else []


def test_nothing_runs_without_consent(server, key, tmp_path):
    refused = server.obagent("trial", key, *TRY_BROKEN, cwd=tmp_path, input="y\n")
    assert refused.returncode == 2
    assert "10 calls in all" in refused.stderr
    assert "runs for real, with its tools" in refused.stderr
    assert "Add --yes" in refused.stderr

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    declined = server.obagent("trial", key, *TRY_BROKEN, cwd=tmp_path, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert (declined.returncode, "Go on?" in declined.stderr) == (2, True)
    assert calls(tmp_path) == []


def test_an_interrupted_trial_resumes_without_repeating_a_call(shop, server, key, tmp_path):
    (tmp_path / "hold").touch()
    arguments, log = ["trial", key, *TRY_BROKEN, "--yes", "--json"], tmp_path / "log"
    with log.open("w") as stderr:
        process = subprocess.Popen(
            [*OBAGENT, *arguments],
            env=server.env,
            cwd=tmp_path,
            stderr=stderr,
        )
    try:
        wait_for(lambda: "15" in calls(tmp_path), timeout_s=120)
        process.send_signal(signal.SIGINT)
        wait_for(lambda: "Waiting for the calls under way" in log.read_text())
        (tmp_path / "hold").unlink()
        assert process.wait(120) == 2
    finally:
        process.kill()
    trial_id = re.search(r"--resume (\S+)", log.read_text())[1]
    assert calls(tmp_path) == ["19", "18", "17", "16", "15"]
    so_far = server.get_json(f"/api/trial?id={trial_id}")
    assert so_far["warnings"][0]["message"] == "Only 5 of its 10 inputs have a result."
    with pytest.raises(obagent_otel.TrialError, match="must not be mixed"):
        obagent_otel.trial(key, double, resume=trial_id)
    shop.serve(double, [99])

    resumed = server.obagent(*arguments, "--resume", trial_id, cwd=tmp_path)

    assert calls(tmp_path) == [str(n) for n in range(19, 9, -1)]
    assert "5 calls in all" in resumed.stderr
    assert resumed.returncode == 1
    result = json.loads(resumed.stdout)
    assert (result["verdict"], result["trial_id"], result["warnings"]) == ("worse", trial_id, [])
    assert len(result["flipped"]) == 10


def test_a_trial_with_no_verdict_does_not_pass_as_a_check(shop, key, tmp_path):
    (tmp_path / "odd.py").write_text(
        "def empty(n): return {}\ndef even(output): return output % 2 == 0"
    )
    arguments = ["--candidate", f"{tmp_path}/odd.py:empty", "--scorer", f"{tmp_path}/odd.py:even"]
    done = CliRunner().invoke(main, ["trial", key, *arguments, "-y"])
    assert (done.exit_code, "even raised on most pairs" in done.stdout) == (2, True)


def test_a_prompt_file_reads_the_same_however_it_was_saved(shop, tmp_path):
    model = testing.ScriptedChatModel(["ok"], cycle=True)
    obagent_otel.configure(model=model)
    shop.serve(observe.llm(lambda text: observe.call(), key="ask", system_prompt="Old"), ["Hi"])
    file = tmp_path / "prompt.txt"
    arguments = ["trial", shop.key("ask"), "--prompt-file", str(file), "--baseline=recorded", "-y"]

    file.write_bytes("\ufeff第一行\r\nsecond\r\n".encode())
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert model.received[-1][0].content == "第一行\nsecond"

    file.write_bytes("第一行".encode("utf-16"))
    refused = CliRunner().invoke(main, arguments)
    assert (refused.exit_code, "Save it as UTF-8" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("triage", "names no function"),
        ("absent.py:triage", "There is no file absent.py"),
        ("absent_module:triage", "No module named 'absent_module'"),
        ("json:triage", "has no attribute 'triage'"),
    ],
)
def test_a_function_that_cannot_be_loaded_is_named(reference, message, monkeypatch):
    monkeypatch.syspath_prepend(".")
    done = CliRunner().invoke(main, ["trial", "any.key", "--candidate", reference])
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_the_example_goes_from_a_weak_prompt_to_a_failed_gate(server):
    done = run_python(ROOT / "examples" / "improve_a_prompt.py", env=server.env)

    assert "on 16 recorded instances" in done.stderr
    verdicts = re.findall(r"^(\w+): B is .* on correct", done.stderr + done.stdout, re.MULTILINE)
    assert verdicts == ["better", "better", "worse"]
    assert server.request("GET", done.stdout.split()[-1]).status == 200
