import subprocess

import pytest

from tests.support.server import OBAGENT
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

RUBRIC = ["--name", "good", "--rubric", "grounded", "--model", "openai:gpt-4o-mini"]
CHECKS = """
def good(output, ticket, tool_calls, session):
    assert tool_calls[0]["result"] == {"status": "shipped"}
    if output == "boom":
        raise KeyError(output)
    return output == "fine", f"{ticket} of {len(session)}"
"""


def test_a_rubric_scores_each_instance_once_and_counts_what_it_could_not(server, model, module):
    module.send(["fine", "bad", "busy once", "babble", "refuse", "status 503", "status 401"])
    module.send(["secret"], version="b", masked=["obagent.output"])

    unasked = server.obagent("judge", module.key, *RUBRIC, env=model.env, stdin=subprocess.DEVNULL)
    assert unasked.returncode == 2 and "8 calls of openai:gpt-4o-mini" in unasked.stderr
    assert not model.asked

    done = server.obagent("judge", module.key, *RUBRIC, "--yes", env=model.env)
    assert done.returncode == 0, done.stderr
    assert "3 scored, mean 0.667" in done.stdout
    calls = [one["output"] for one in model.asked]
    assert {output: calls.count(output) for output in calls} == {
        "fine": 1,
        "bad": 1,
        "busy once": 2,
        "status 401": 1,
        "babble": 3,
        "refuse": 3,
        "status 503": 3,
    }
    assert model.asked[0]["tool_calls"][0]["result"] == {"status": "shipped"}
    assert [one["score"] for one in module.said(8)] == [0, 1, 1, *[None] * 5]

    wait_for(lambda: module.report()["versions"][0]["calls"] == 14, timeout_s=120)
    report = module.report()
    [version] = report["versions"]
    assert version["unscored"] == {"failed": 2, "refused": 1, "skipped": 1, "unreadable": 1}
    assert version["cost_usd"] == pytest.approx(9 * 0.00021)
    own = server.request("GET", f"/modules/{report['own_key']}")
    assert own.status == 200 and version["version"][:8] in own.data.decode()
    page = server.request("GET", f"/judge?key={module.key}&name=good").data.decode()
    assert "Pass if each statement" in page and "You check" not in page
    assert len(server.get_json(f"/api/runs?project={module.project}")["runs"]) == 8
    assert report["own_key"] not in server.request("GET", "/modules").data.decode()

    model.asked.clear()
    again = server.obagent("judge", module.key, *RUBRIC, env=model.env, stdin=subprocess.DEVNULL)
    assert again.returncode == 0 and "0 instances to judge" in again.stderr
    retried = server.obagent("judge", module.key, *RUBRIC, "--retry", "-y", env=model.env)
    assert retried.returncode == 1
    assert {one["output"] for one in model.asked} == {
        "babble",
        "refuse",
        "status 503",
        "status 401",
    }


def test_a_wrong_key_does_not_use_up_the_backlog(server, model, module):
    module.send(["status 401"] * 100)
    done = server.obagent("judge", module.key, *RUBRIC, "--yes", env=model.env)
    assert done.returncode == 2 and "20 instances in a row" in done.stderr
    assert len(model.asked) < 100


def test_a_function_follows_new_instances(server, module, tmp_path):
    (tmp_path / "checks.py").write_text(CHECKS)
    session = {"session.id": "s1"}
    module.send(["old", "boom"], root=session, attributes=session)
    flags = ["--name", "good", "--scorer", "checks.py:good", "--last", "1", "--follow", "--yes"]
    command = [*OBAGENT, "judge", module.key, *flags]
    with subprocess.Popen(command, env=server.env, cwd=tmp_path, stdout=subprocess.PIPE) as judging:
        try:
            module.said(1)
            # Its spans end after the judge began.
            module.send(["fine"], root=session, attributes=session, end=3600)
            said = module.said(2)
        finally:
            judging.terminate()
            judging.communicate(timeout=120)
    assert [(one["score"], one["text"], one["source"]) for one in said] == [
        (None, "failed: KeyError: 'boom'", "code"),
        (1, "ticket 3 of 3", "code"),
    ]
    assert judging.returncode == 0


def test_a_judge_of_the_console_serves_in_a_trial(server, model, module, tmp_path):
    (tmp_path / "app.py").write_text("def reply(ticket):\n    return 'bad'\n")
    module.send(["fine"] * 12)
    judge = {"name": "good", "rubric": "grounded", "model": "openai:gpt-4o-mini"}
    server.request("PUT", "/api/judges", json=judge | {"module_key": module.key})
    flags = ["--candidate", "app.py:reply", "--judge", "good", "--yes"]
    done = server.obagent("trial", module.key, *flags, env=model.env, cwd=tmp_path)
    assert "B is worse than A on good" in done.stdout, done.stderr
    assert "The judge good is not checked" in done.stdout
    shown = {(one["output"], len(one["tool_calls"])) for one in model.asked}
    assert shown == {("fine", 1), ("bad", 0)}
