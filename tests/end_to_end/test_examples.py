import json
import re
from pathlib import Path

import pytest

from tests.support.needs import ROOT
from tests.support.programs import run_python
from tests.support.waiting import free_port

pytestmark = pytest.mark.slow

RUNNER = Path(__file__).parent / "programs" / "run_examples.py"
# These two read from a server as well, and have tests of their own.
NEED_A_SERVER = {"demo", "improve_a_prompt"}
EXAMPLES = sorted(
    path for path in (ROOT / "examples").glob("*.py") if path.stem not in NEED_A_SERVER
)
NAMES = [path.stem for path in EXAMPLES]


def run_examples(how, env):
    return json.loads(run_python(RUNNER, how, *EXAMPLES, env=env).stdout)


@pytest.fixture(scope="module")
def printed(server):
    return run_examples("script", server.env)


@pytest.fixture(scope="module")
def outcomes(server, tmp_path_factory):
    down = {
        "OBAGENT_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "OBAGENT_WAL_DIR": str(tmp_path_factory.mktemp("wal")),
    }
    settings = {"traced": {}, "untraced": {"OBAGENT_DISABLED": "1"}, "endpoint down": down}
    return {mode: run_examples("main", server.env | env) for mode, env in settings.items()}


@pytest.mark.parametrize("name", NAMES)
def test_example_says_where_to_look_and_its_runs_are_there(name, printed, server):
    assert "\nSee: " in printed[name]
    run_ids = re.findall(rf"{server.url}/runs/([0-9a-f]{{32}})", printed[name])
    assert run_ids
    for run_id in run_ids:
        assert server.request("GET", f"/runs/{run_id}").status == 200
        checked = server.obagent("check", run_id)
        assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize("name", NAMES)
def test_example_behaves_the_same_traced_untraced_and_with_the_endpoint_down(name, outcomes):
    assert outcomes["untraced"][name].startswith("returned")
    assert outcomes["traced"][name] == outcomes["untraced"][name] == outcomes["endpoint down"][name]


def test_no_example_sends_an_attribute_that_the_server_cannot_read(printed, server):
    for view in ("oa_module_inst", "oa_flow_node"):
        rows = server.sql(f"SELECT problems FROM {view} WHERE project = 'examples'")
        assert len(rows) > len(printed)
        assert [row for row in rows if row["problems"]] == []


def test_the_server_cuts_the_plan_into_three_rounds(printed, server):
    [run_id] = re.findall(r"/runs/(\w+)", printed["plan_and_execute"])
    for number, plan in enumerate((["train", "hotel"], ["coach", "hotel"], ["coach", "hostel"]), 1):
        instances = server.get_json(f"/api/runs/{run_id}/flat?round={number}")["instances"]
        assert [i["output"] for i in instances if i["module_key"].endswith(".plan")] == [plan]


def test_a_declared_graph_refers_to_the_modules_that_ran(printed, server):
    [run_id] = re.findall(r"/runs/(\w+)", printed["graph_declared"])
    called = server.sql(
        f"SELECT module_key FROM oa_module_inst WHERE run_id = '{run_id}' AND NOT is_root"
    )
    referred = server.sql(
        "SELECT ref_module_key FROM oa_module_ref WHERE module_key = 'examples.graph_declared'"
    )
    assert len(called) == 3
    assert {row["ref_module_key"] for row in referred} == {row["module_key"] for row in called}
