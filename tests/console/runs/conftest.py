import configparser
import json
import os
import tomllib

import pytest

from tests.support.needs import ROOT
from tests.support.programs import run_python
from tests.support.server import Server
from tests.support.waiting import wait_for


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all of the console's tests, which keep apart by their ids."""
    with Server(env={"PYTHONPATH": _with_example_plug_in(tmp_path_factory.mktemp("site"))}) as up:
        yield up


def _with_example_plug_in(site):
    """A path on which the example renderer is found, with the metadata that pip would write."""
    source = ROOT / "examples" / "renderer_plugin"
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    metadata = site / "obagent_bars-0.1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0.1.0\n")
    with (metadata / "entry_points.txt").open("w") as file:
        entry_points = configparser.ConfigParser()
        entry_points.read_dict(project["entry-points"])
        entry_points.write(file)
    return os.pathsep.join([str(site), str(source)])


@pytest.fixture(scope="session")
def send(server):
    """Stores a `Trace`, waits until each of its spans shows, and gives the address of its page."""

    def stored(trace):
        server.send(trace.request())
        path = f"/api/runs/{trace.id}/flat"

        def shown():
            answer = server.request("GET", path)
            flat = answer.json() if answer.status == 200 else {}
            kinds = {"instances": "inst_id", "flow_nodes": "node_id", "alerts": "alert_id"}
            kinds["context_spans"] = "span_id"
            return {row[column] for kind, column in kinds.items() for row in flat.get(kind, ())}

        finished = {span.id for span in trace.spans if "obagent.pending" not in span.attributes}
        wait_for(lambda: shown() >= finished, timeout_s=120, interval_s=0.2)
        return f"{server.url}/runs/{trace.id}"

    return stored


@pytest.fixture(scope="session")
def real(server, tmp_path_factory):
    """The ids of the runs of `agents.py`, by name."""
    env = server.env | {"OBAGENT_HOME": str(tmp_path_factory.mktemp("home"))}
    runs = json.loads(run_python(ROOT / "tests" / "console" / "runs" / "agents.py", env=env).stdout)
    ended = "SELECT run_id FROM oa_run WHERE project = 'real' AND status != 'running'"
    wait_for(lambda: len(server.sql(ended)) == len(runs), timeout_s=120, interval_s=0.2)
    return runs
