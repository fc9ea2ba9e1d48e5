import json
import re
import stat
import subprocess
import xml.etree.ElementTree as xml

import pytest
import yaml

from tests.support.needs import ROOT
from tests.support.programs import run_python

DEPLOY = ROOT / "deploy"
DOCS = ROOT / "docs/reference/deploying.md"


def test_ports_are_on_loopback_and_images_are_pinned(compose):
    ports = [port for service in compose.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    images = [service["image"] for service in compose.values() if "build" not in service]
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    images += re.findall(r"^FROM (\S+:\S+)", dockerfile, re.M)
    assert len(images) == 3
    assert all(re.search(r":\d+\.\d+\.\d+", image) for image in images)
    assert re.findall(r"^USER (.*)", dockerfile, re.M) == ["10001:10001"]


def test_every_mounted_file_exists(compose):
    mounts = [mount for service in compose.values() for mount in service.get("volumes", ())]
    files = [ROOT / mount["source"] for mount in mounts if mount["type"] == "bind"]
    assert len(files) == 3
    assert all(file.is_file() for file in files)


def test_the_collector_that_we_test_is_the_release_that_we_ship(compose):
    manifest = (DEPLOY / "collector/builder.yaml").read_text()
    releases = {yaml.safe_load(manifest)["dist"]["version"], *re.findall(r" v(\d\S+)", manifest)}
    assert releases == {compose["otelcol"]["image"].rpartition(":")[2]}


def test_secrets_are_private_distinct_and_made_once(tmp_path):
    path = tmp_path / ".env"
    subprocess.run([DEPLOY / "secrets.sh", path], check=True)
    made = dict(line.split("=") for line in path.read_text().splitlines())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert made.keys() == set(re.findall(r"\$\{(\w+):\?", (DEPLOY / "compose.yaml").read_text()))
    assert len({value for value in made.values() if len(value) == 48}) == len(made)

    path.write_bytes(b"OBAGENT_API_KEY=mine\r\nCONSOLE_PORT=9000")
    subprocess.run([DEPLOY / "secrets.sh", path], check=True)
    lines = path.read_text().splitlines()
    assert lines[:2] == ["OBAGENT_API_KEY=mine", "CONSOLE_PORT=9000"]
    assert len(lines) == len(made) + 1

    path.write_bytes(b"# OBAGENT_API_KEY=old\nOBAGENT_CONSOLE_KEY=\r\n")
    subprocess.run([DEPLOY / "secrets.sh", path], check=True)
    assert [line.partition("=")[0] for line in path.read_text().splitlines()[2:]] == list(made)


@pytest.fixture(scope="module")
def clickhouse_says(tmp_path_factory):
    """What ClickHouse's own code makes of our files, laid over a configuration with every log on.

    It runs in a process of its own, since chDB reads a configuration once.
    """
    folder = tmp_path_factory.mktemp("clickhouse")
    for file, place in (("logs.xml", "config.d"), ("reader.xml", "users.d")):
        (folder / place).mkdir()
        (folder / place / file).write_bytes((DEPLOY / "clickhouse" / file).read_bytes())
    named = {each.tag for each in xml.parse(DEPLOY / "clickhouse/logs.xml").getroot()} - {"logger"}
    stock = named | {"text_log", "trace_log", "metric_log", "asynchronous_metric_log", "error_log"}
    logs = "".join(f"<{name}><table>{name}</table></{name}>" for name in stock)
    (folder / "config.xml").write_text(
        f"<clickhouse>{logs}<users_config>{folder}/users.xml</users_config></clickhouse>"
    )
    (folder / "users.xml").write_text(
        "<clickhouse><profiles><default/></profiles><users><default><password/>"
        "<access_management>1</access_management></default></users></clickhouse>"
    )
    queries = {
        "flush": "SYSTEM FLUSH LOGS",
        "logs": "SELECT name, engine_full FROM system.tables WHERE engine LIKE '%MergeTree'",
        "grants": "SHOW GRANTS FOR reader",
        "profile": "SHOW CREATE SETTINGS PROFILE reader",
    }
    program = f"""
import json
from chdb.session import Session
with Session({f"{folder}/data?config-file={folder}/config.xml"!r}) as session:
    print(json.dumps({{name: str(session.query(sql, "TSV")) for name, sql in {queries!r}.items()}}))
"""
    return json.loads(run_python("-c", program, env={"CLICKHOUSE_READER_PASSWORD": "x"}).stdout)


def test_clickhouses_system_logs_are_off_or_expire(clickhouse_says):
    tables = dict(line.split("\t") for line in clickhouse_says["logs"].splitlines())
    assert tables.keys() == {"query_log", "part_log"}
    assert all("TTL event_date + toIntervalDay(7)" in engine for engine in tables.values())


def test_the_reader_is_granted_only_reading_within_limits(clickhouse_says):
    assert clickhouse_says["grants"] == "GRANT SELECT ON obagent.* TO reader\n"
    profile = clickhouse_says["profile"]
    assert "readonly = 2" in profile
    # Zero means no limit, so a ceiling needs a floor.
    assert profile.count(" MIN 1") == profile.count(" MAX ") == 2


def test_every_variable_of_the_stack_is_documented():
    variables = set(re.findall(r"\$\{(\w+)", (DEPLOY / "compose.yaml").read_text()))
    assert variables == set(re.findall(r"^\| `([A-Z_]+)`", DOCS.read_text(), re.M))
