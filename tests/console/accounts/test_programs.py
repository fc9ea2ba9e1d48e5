"""Real programs with named keys, and a first release's server with only its own two."""

import tarfile

import pytest

from tests.collector.server.traffic import new_id, run_bytes, stored
from tests.console.accounts.team import API_KEY, CONSOLE_KEY, Visitor, keyed_server, new_key, unique
from tests.promises.record import RELEASES
from tests.promises.test_stored_data import assert_same_rows
from tests.support.programs import run_python

pytestmark = pytest.mark.slow

WEB_APP = """
import obagent_otel
from obagent_otel import observe

with observe.run(agent="web", objective="Say hello") as run:
    with observe.module("greet"):
        assert obagent_otel.flush()
obagent_otel.annotate(run, "on the handle", 1)
obagent_otel.annotate(run.run_id, "thumb", 1, author="user-7")
assert obagent_otel.flush()
print(run.run_id)
"""


def test_a_program_that_names_no_project_needs_only_a_senders_key(server, tmp_path):
    key = new_key(server, "sender", project := unique("shop"))
    keys = {"OBAGENT_API_KEY": key, "OBAGENT_CONSOLE_KEY": key, "OBAGENT_HOME": str(tmp_path)}
    run_id = run_python("-c", WEB_APP, env=server.env | keys).stdout.strip()
    viewer = new_key(server, "viewer", project)
    flat = server.request("GET", f"/api/runs/{run_id}/flat", key=viewer).json()
    assert (flat["run"]["project"], flat["run"]["status"]) == (project, "success")
    assert len(flat["instances"]) == 2
    assert {one["name"] for one in flat["annotations"]} == {"on the handle", "thumb"}


def test_a_server_that_had_only_the_two_keys_upgrades_with_nothing_to_do(tmp_path):
    with tarfile.open(RELEASES / "0.1.0" / "store.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    with keyed_server(data_dir=tmp_path / "store") as server:
        assert_same_rows(server, RELEASES / "0.1.0")
        server.send(run_bytes(trace_id := new_id()))
        assert stored(server, trace_id) == 2
        assert server.request("GET", "/api/runs", key=API_KEY).status == 401
        visitor = Visitor(server, "obagent_session=console.as-the-release.signed-it")
        assert not visitor.is_in
        assert visitor.post("/login", key=CONSOLE_KEY).status == 303 and visitor.is_in
