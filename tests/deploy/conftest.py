import json
import os
import socket
import subprocess

import pytest

from tests.support import needs
from tests.support.waiting import wait_for

DEPLOY = needs.ROOT / "deploy"


@pytest.fixture(scope="session")
def otelcol():
    """The real OpenTelemetry Collector. The first build takes minutes, and is then cached."""
    needs.program("go")
    built = subprocess.run([DEPLOY / "collector/build.sh"], capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return built.stdout.strip()


@pytest.fixture(scope="session")
def secrets_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("deploy") / ".env"
    subprocess.run([DEPLOY / "secrets.sh", path], check=True)
    return path


@pytest.fixture(scope="session")
def compose(secrets_file):
    """The services of compose.yaml, as Compose itself reads them."""
    command = [needs.program("docker-compose"), "--file", DEPLOY / "compose.yaml"]
    read = subprocess.run(
        [*command, "--env-file", secrets_file, "config", "--format", "json"],
        capture_output=True,
        text=True,
    )
    assert (read.returncode, read.stderr) == (0, "")
    return json.loads(read.stdout)["services"]


@pytest.fixture
def launch(tmp_path):
    """Starts a process and waits until it listens on `port`. All are killed after the test."""
    started = []

    def listens(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def launch(command, env, port):
        log = tmp_path / f"process_{len(started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(command, env=os.environ | env, stdout=output, stderr=output)
        started.append(process)
        wait_for(lambda: listens(port) or process.poll() is not None, timeout_s=120)
        assert process.poll() is None, log.read_text()
        return process

    yield launch
    for process in started:
        process.kill()
        process.wait()
