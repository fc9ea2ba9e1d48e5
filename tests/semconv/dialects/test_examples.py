"""The programs in examples/otel, against a real server."""

import hashlib
import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
import urllib3

from tests.support import needs
from tests.support.programs import run_python
from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

EXAMPLES = needs.ROOT / "examples" / "otel"
VECTORS = json.loads((needs.ROOT / "semconv" / "fingerprint_vectors.json").read_bytes())


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="module")
def env(server):
    return server.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url}


def rows(server, view, run_id, count):
    def arrived():
        found = server.sql(f"SELECT * FROM {view} WHERE run_id = '{run_id}' ORDER BY started_at")
        return len(found) == count and found

    return wait_for(arrived, timeout_s=60)


def assert_is_sound(server, run_id, tmp_path):
    assert server.request("GET", f"/runs/{run_id}").status == 200
    exported = tmp_path / "run.jsonl"
    for command in (["check", run_id], ["export", exported, "--run", run_id], ["lint", exported]):
        done = server.obagent(*command)
        assert done.returncode == 0, done.stdout + done.stderr


def test_plain_otel_makes_modules_with_a_query_as_context(server, env, tmp_path):
    [run_id] = re.findall(r"Run (\w{32})", run_python(EXAMPLES / "plain_otel.py", env=env).stdout)
    root, search, answer = rows(server, "oa_module_inst", run_id, 3)
    assert [m["module_key"] for m in (root, search, answer)] == [
        "help",
        "help.search",
        "help.answer",
    ]
    assert (len(answer["fingerprint"]), answer["ok"], search["fingerprint"]) == (32, True, "")
    [query] = rows(server, "oa_context", run_id, 1)
    assert query["inst_id"] == search["inst_id"]
    [run] = rows(server, "oa_run", run_id, 1)
    assert (run["objective"], run["input_tokens"]) == ("Can I send it back?", 24)
    assert_is_sound(server, run_id, tmp_path)


def test_node_makes_modules_whose_version_is_that_of_our_vector(server, env):
    # Not in examples/, all of which goes into the wheel.
    lock = hashlib.sha256((EXAMPLES / "node" / "package-lock.json").read_bytes()).hexdigest()
    folder = needs.ROOT / ".cache" / f"node-example-{lock[:12]}"
    shutil.copytree(EXAMPLES / "node", folder, dirs_exist_ok=True)
    if not (folder / "installed").exists():
        install = [needs.program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        done = subprocess.run(install, cwd=folder, capture_output=True, text=True, timeout=240)
        if done.returncode:
            needs.missing(f"needs the example's packages from npm: {done.stderr[-300:]}")
        (folder / "installed").touch()
    command = [needs.program("node"), "app.mjs"]
    printed = subprocess.check_output(command, cwd=folder, env=env, text=True, timeout=120)
    run_id, version = re.findall(r"\b[0-9a-f]{32}\b", printed)
    modules = {row["title"]: row for row in rows(server, "oa_module_inst", run_id, 2)}
    [vector] = [vector for vector in VECTORS if vector["name"] == "a declared agent"]
    assert version == modules["Triage"]["fingerprint"] == vector["fingerprint"]
    assert json.loads(modules["Triage"]["output"]) == {"team": "delivery"}
    assert rows(server, "oa_run", run_id, 1)[0]["objective"] == "我的订单在哪里？"


def test_nodes_fingerprints_match_every_vector():
    # As a literal, since JSON.parse would round the integers that must be BigInts.
    structures = [re.sub(r"(?<=: )(-?\d{16,})", r"\1n", v["structure_json"]) for v in VECTORS]
    source = (EXAMPLES / "node" / "fingerprint.mjs").as_uri()
    program = f"import {{ fingerprint }} from {json.dumps(source)};"
    for vector, structure in zip(VECTORS, structures, strict=True):
        key, kind = json.dumps(vector["module_key"]), json.dumps(vector["kind"])
        program += f"console.log(fingerprint({key}, {kind}, {structure}));"
    command = [needs.program("node"), "--input-type=module"]
    printed = subprocess.check_output(command, input=program, encoding="utf-8", timeout=120)
    assert printed.split() == [vector["fingerprint"] for vector in VECTORS]


@contextmanager
def service(name, env):
    """Its address. The socket listens from the start, so a request waits until the app is up."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-B", "-m", "uvicorn", f"{name}:app", "--fd"]
        process = subprocess.Popen(
            [*command, str(listener.fileno())],
            cwd=EXAMPLES / "two_services",
            env=env,
            pass_fds=[listener.fileno()],
        )
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.wait()


def test_a_run_that_crosses_two_services_is_one_run_with_http_as_context(server, env, tmp_path):
    with (
        service("inventory", env) as inventory,
        service("storefront", env | {"INVENTORY_URL": inventory}) as storefront,
    ):
        assert urllib3.request("GET", f"{inventory}/openapi.json", timeout=120).status == 200
        answer = urllib3.request("GET", f"{storefront}/quote/kettle", timeout=120).json()
        assert answer["in_stock"]
        run_id = answer["see"].rpartition("/")[2]
        requests = rows(server, "oa_context", run_id, 2)
        root, check, count = rows(server, "oa_module_inst", run_id, 3)
    assert [module["module_key"] for module in (root, check, count)] == [
        "examples.storefront",
        "examples.storefront.check_stock",
        "examples.inventory.count",
    ]
    assert [(row["name"], row["kind"], row["inst_id"]) for row in requests] == [
        ("GET", "client", check["inst_id"]),
        ("GET /stock/{item}", "server", check["inst_id"]),
    ]
    calls = {
        row["callee_inst_id"]: row["inst_id"] for row in rows(server, "oa_flow_node", run_id, 2)
    }
    assert calls == {check["inst_id"]: root["inst_id"], count["inst_id"]: check["inst_id"]}
    in_trace = server.sql(f"SELECT run_id FROM oa_run WHERE trace_id = '{root['trace_id']}'")
    assert in_trace == [{"run_id": run_id}]
    assert_is_sound(server, run_id, tmp_path)
