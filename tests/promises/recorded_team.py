"""What a team leaves in the metadata database, and how it is read back."""

import json

import sqlalchemy as sa

from obagent_collector.metadata import Metadata
from obagent_collector.metadata.database import revision_of
from obagent_collector.metadata.tables import SCHEMA
from obagent_console.playground import jobs
from obagent_console.playground.changes import Change
from tests.console.accounts.team import PASSWORD, member, new_key, ok
from tests.support.receiver import Receiver
from tests.support.waiting import wait_for

MODULE = "default.support.answer"
LISTS = ("scores", "datasets", "judges", "monitors", "monitors/notices", "retention")
LISTS += ("keys", "users", "audit")


def open_metadata(server):
    return Metadata(f"sqlite:///{server.data_dir}/metadata.sqlite3")


def fill(server):
    """Puts a row in every table that a backup holds, and gives the ways to sign in."""

    def obagent(*arguments):
        done = server.obagent(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr

    obagent("scores", "define", "tone", "--labels", "粗鲁,warm", "--project", "default")
    obagent("datasets", "add", "weather", "--module", MODULE, "--expect-output")
    obagent("datasets", "add", "weather", "--slot", "question=上海？🌧️", "--expected", "雨")
    # Not the project of the spans, which would then expire.
    obagent("retention", "set", "other", "30")
    judge = {"module_key": MODULE, "name": "grounded", "rubric": "grounded", "model": "openai:o3"}
    ok(server.request("PUT", "/api/judges", json=judge))
    with Receiver() as receiver:
        # That project stays silent for ever, so a later start has nothing new to send.
        obagent("monitors", "create", "other", "--notify", receiver.url, "--rule", "silence/1m")
        receiver.wait_for(1)
        wait_for(lambda: b'"sent"' in server.request("GET", "/api/monitors/notices").data)
    with open_metadata(server) as metadata:
        job = jobs.submit(metadata, "default", Change(key=MODULE, prompt="Be kind."), calls=2)
        jobs.set_state(metadata, job, "stopped", was=jobs.OPEN)
        key, (person, _) = new_key(server, "viewer", "default"), member(server, "editor")
        empty = [name for name, rows in tables_of(metadata)["tables"].items() if not rows]
    assert not empty, f"fill these tables too: {empty}"
    return {"key": key, "person": person, "password": PASSWORD}


def tables_of(metadata):
    kept = [table for table in SCHEMA.sorted_tables if table.info.get("backed_up", True)]
    with metadata.reading() as connection:
        tables = {
            table.name: [dict(row) for row in connection.execute(sa.select(table)).mappings()]
            for table in kept
        }
        return {"revision": revision_of(connection), "tables": tables}


def answers_of(server):
    answers = {name: server.get_json(f"/api/{name}") for name in LISTS}
    for revision in (1, 2):
        answer = server.request("GET", f"/api/datasets/export?name=weather&revision={revision}")
        assert answer.status == 200, answer.data
        answers[f"weather@{revision}"] = [json.loads(line) for line in answer.data.splitlines()]
    return answers
