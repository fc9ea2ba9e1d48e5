"""The services of compose.yaml as plain processes, since tests have no container engine."""

import os
import re
import subprocess
import sys

import pytest
import urllib3

from tests.support.clickhouse import Node, user_xml
from tests.support.needs import ROOT
from tests.support.programs import run_python
from tests.support.waiting import free_port, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

PROGRAM = """
from obagent_otel import flush, observe

with observe.run("stack"), observe.module("step") as step:
    step.set_output("through every service")
assert flush(60)
"""


def mounted(service, folder):
    mounts = (each for each in service["volumes"] if f"/{folder}/" in each["target"])
    return [(ROOT / each["source"]).read_text() for each in mounts]


def test_the_services_work_together_with_their_own_commands_and_environments(
    compose, otelcol, launch, secrets_file, tmp_path
):
    secrets = dict(line.split("=") for line in secrets_file.read_text().splitlines())
    database = compose["clickhouse"]["environment"]
    login = database["CLICKHOUSE_USER"], database["CLICKHOUSE_PASSWORD"]
    ports = {inside: free_port() for inside in ("4318", "8931")}
    entrance = free_port()

    users = [user_xml(*login), *mounted(compose["clickhouse"], "users.d")]
    config = mounted(compose["clickhouse"], "config.d")

    with Node(tmp_path / "clickhouse", users, config, database) as node:

        def local(text):
            """What a container's network would do: only names and ports change."""
            text = text.replace("@clickhouse:8123", f"@127.0.0.1:{node.port}")
            text = re.sub(r"^0\.0\.0\.0$|(?<=//)collector(?=:)", "127.0.0.1", text)
            return re.sub(r"\b(4318|8931)\b", lambda port: str(ports[port[0]]), text)

        def environment(service):
            return {name: local(value) for name, value in compose[service]["environment"].items()}

        for service, port in (("collector", ports["4318"]), ("console", ports["8931"])):
            command = [sys.executable, "-m", "obagent_otel", *compose[service]["command"]]
            launch(command, environment(service), port)
            _, _, *probe = map(local, compose[service]["healthcheck"]["test"])
            wait_for(lambda probe=probe: subprocess.run([sys.executable, *probe]).returncode == 0)

        (mount,) = [each for each in compose["otelcol"]["volumes"] if each["type"] == "bind"]
        flags = [
            flag.replace(mount["target"], str(ROOT / mount["source"]))
            for flag in compose["otelcol"]["command"]
        ]
        health = free_port()
        outside_a_container = {
            "OTELCOL_HTTP_ADDRESS": f"127.0.0.1:{entrance}",
            "OTELCOL_GRPC_ADDRESS": f"127.0.0.1:{free_port()}",
            "OTELCOL_LANGFUSE_ADDRESS": f"127.0.0.1:{free_port()}",
            "OTELCOL_LANGSMITH_ADDRESS": f"127.0.0.1:{free_port()}",
            "OTELCOL_HEALTH_ADDRESS": f"127.0.0.1:{health}",
            "OTELCOL_QUEUE_DIR": str(tmp_path),
        }
        launch([otelcol, *flags], environment("otelcol") | outside_a_container, entrance)
        wait_for(
            lambda: urllib3.request("GET", f"http://127.0.0.1:{health}/", timeout=120).status == 200
        )

        user = os.environ | {
            "OBAGENT_ENDPOINT": f"http://127.0.0.1:{entrance}",
            "OBAGENT_CONSOLE_URL": f"http://127.0.0.1:{ports['8931']}",
            "OBAGENT_API_KEY": secrets["OBAGENT_API_KEY"],
            "OBAGENT_CONSOLE_KEY": secrets["OBAGENT_CONSOLE_KEY"],
            "OBAGENT_WAL_DIR": str(tmp_path / "wal"),
        }
        assert "It is accepted." in run_python("-m", "obagent_otel", "doctor", env=user).stdout
        run_python("-c", PROGRAM, env=user)
        query = ["-m", "obagent_otel", "sql", "SELECT output FROM oa_module_inst"]
        wait_for(lambda: "through every service" in run_python(*query, env=user).stdout, 60)

        def as_reader(sql):
            return node.request(sql, "reader", secrets["CLICKHOUSE_READER_PASSWORD"])

        assert as_reader("SELECT agent FROM oa_run").data == b"stack\n"
        for refused in ("DROP TABLE spans", "SELECT 1 SETTINGS max_execution_time = 0"):
            assert as_reader(refused).status != 200
