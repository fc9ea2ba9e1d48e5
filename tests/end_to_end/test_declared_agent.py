"""A user's program in its own process, through a real server, to the SQL views and the pages."""

import json
from pathlib import Path

import pytest

from tests.support.programs import run_python

PROGRAM = Path(__file__).parent / "programs" / "declared_agent.py"


class Sent:
    def __init__(self, server, protocol):
        endpoint = {"http": server.otlp_http_url, "grpc": f"grpc://{server.grpc_address}"}[protocol]
        done = run_python(PROGRAM, protocol, env=server.env | {"OBAGENT_ENDPOINT": endpoint})
        self.log = done.stderr
        self.runs = json.loads(done.stdout)
        self.run_id = self.runs[0]["run_id"]
        self.key = f"{protocol}.support"
        self.server = server

    def rows(self, view, where="1", order="1", run=0):
        return self.server.sql(
            f"SELECT * FROM {view} WHERE run_id = '{self.runs[run]['run_id']}' AND {where} "
            f"ORDER BY {order}"
        )

    def triage(self, run=0):
        [instance] = self.rows("oa_module_inst", f"module_key = '{self.key}.triage'", run=run)
        return instance

    def flow(self):
        return self.rows("oa_flow_node", f"inst_id = '{self.triage()['inst_id']}'", "seq")


@pytest.fixture(scope="module", params=["http", "grpc"])
def sent(request, server):
    return Sent(server, request.param)


def test_the_program_logs_nothing(sent):
    assert sent.log == ""


def test_the_flow_reads_in_the_order_of_the_program(sent):
    assert [(node["seq"], node["type"]) for node in sent.flow()] == [
        (0, "llm"),
        (1, "call"),
        (2, "call"),
        (2, "call"),
        (2, "call"),
        (3, "tool"),
    ]
    [stage] = sent.rows("oa_module_inst", f"inst_id = '{sent.flow()[1]['callee_inst_id']}'")
    assert (stage["module_key"], stage["kind"]) == (f"{sent.key}.shorten", "code")


def test_the_branches_of_a_map_share_a_group_and_a_definition(sent):
    calls = [node for node in sent.flow() if node["fanout_group"]]
    judges = sent.rows("oa_module_inst", f"module_key = '{sent.key}.judge'", "branch_key")
    assert len({call["fanout_group"] for call in calls}) == 1
    assert {call["callee_inst_id"] for call in calls} == {judge["inst_id"] for judge in judges}
    assert [judge["branch_key"] for judge in judges] == ["a", "b", "c"]

    query = f"SELECT fingerprint FROM oa_module_def WHERE module_key = '{sent.key}.judge'"
    [definition] = sent.server.sql(query)
    assert {judge["fingerprint"] for judge in judges} == {definition["fingerprint"]}


def test_only_the_edited_prompt_makes_a_second_version(sent):
    first, other_input, edited = (sent.triage(run) for run in range(3))
    assert first["slots"] != other_input["slots"]
    assert first["fingerprint"] == other_input["fingerprint"] != edited["fingerprint"]

    versions = sent.server.sql(
        "SELECT fingerprint, JSONExtractString(structure, 'system_prompt') AS prompt "
        f"FROM oa_module_def WHERE module_key = '{sent.key}.triage' ORDER BY first_seen"
    )
    assert versions == [
        {"fingerprint": first["fingerprint"], "prompt": "Be brief."},
        {"fingerprint": edited["fingerprint"], "prompt": "Be very brief."},
    ]


def test_the_declared_text_is_what_the_model_received_and_what_was_stored(sent):
    run = sent.runs[0]
    assert run["declared"] == run["received"] == "【问题】\n北京今天天气怎么样？🌤️"
    stored = sent.rows("oa_message", f"node_id = '{sent.flow()[0]['node_id']}'", "position")
    assert [row["role"] for row in stored] == ["system", "user"]
    assert json.loads(stored[1]["message"])["parts"][0]["content"] == run["declared"]


def test_tokens_add_up(sent):
    [run] = sent.rows("oa_run")
    calls = sent.rows("oa_flow_node", "type = 'llm'")
    assert run["input_tokens"] == sum(call["input_tokens"] for call in calls) == 130
    assert run["output_tokens"] == sum(call["output_tokens"] for call in calls) == 10


def test_chinese_comes_back_as_typed(sent):
    [run] = sent.rows("oa_run")
    triage, flow = sent.triage(), sent.flow()
    assert (run["objective"], run["status"]) == ("北京今天天气怎么样？🌤️", "success")
    assert triage["title"] == "分诊"
    assert "北京今天天气怎么样？🌤️" in triage["slots"]
    assert triage["output"] == '{"answer":"北京：晴，21°C ☀️"}'
    assert "先查天气。" in flow[0]["output"]
    assert "北京今天晴。" in flow[0]["output"]
    assert flow[-1]["input"] == '{"city":"北京"}'


@pytest.mark.slow
def test_the_run_passes_its_check_and_shows_on_each_page(sent):
    checked = sent.server.obagent("check", sent.run_id)
    assert checked.returncode == 0, checked.stderr
    assert "分诊" in checked.stdout

    for path, text in (
        ("/", sent.run_id),
        (f"/runs/{sent.run_id}", "Be brief."),
        (f"/modules/{sent.key}.triage", sent.triage(2)["fingerprint"][:7]),
    ):
        assert text in sent.server.request("GET", path).data.decode(), path
