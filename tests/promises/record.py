"""Keeps what this version stores: `python -m tests.promises.record`, once for each release.

It writes a WAL, an export and an embedded store of the same spans, and the rows that they gave.
The export and the store hold a metadata database too, whose rows and answers are kept beside them.
"""

import json
import shutil
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from obagent_collector.store import PUBLIC_VIEWS
from tests.console.accounts.team import keyed_server
from tests.promises import recorded_team
from tests.support.programs import run_python
from tests.support.waiting import free_port, wait_for

HERE = Path(__file__).parent
RELEASES = HERE / "releases"


def replay(server, release, scratch):
    """From a copy, since replaying uses a WAL up."""
    shutil.copytree(release / "wal", scratch / "wal")
    endpoint = (release / "wal-endpoint.txt").read_text().strip()
    done = server.obagent(
        "replay", "--from", endpoint, env={"OBAGENT_WAL_DIR": str(scratch / "wal")}
    )
    assert done.returncode == 0, done.stdout + done.stderr


def settled_rows(server):
    wait_for(lambda: server.sql("SELECT 1 FROM oa_annotation WHERE module_key != ''"))
    wait_for(lambda: server.sql("SELECT 1 FROM oa_module_outcome WHERE llm_calls > 0"))
    return {view: server.sql(f"SELECT * FROM {view}") for view in PUBLIC_VIEWS}


def write_json(path, value):
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n", "utf-8")


def record(release, scratch):
    release.mkdir(parents=True)
    with keyed_server() as server:
        down = f"http://127.0.0.1:{free_port()}"
        (release / "wal-endpoint.txt").write_text(f"{down}\n")
        offline = {"OBAGENT_ENDPOINT": down, "OBAGENT_WAL_DIR": str(release / "wal")}
        run_python(HERE / "recorded_program.py", env=server.env | offline)
        replay(server, release, scratch)
        write_json(release / "rows.json", settled_rows(server))
        team = {"logins": recorded_team.fill(server), "answers": recorded_team.answers_of(server)}
        with recorded_team.open_metadata(server) as metadata:
            write_json(release / "metadata.json", team | recorded_team.tables_of(metadata))
        server.obagent("export", release / "export.jsonl").check_returncode()
        server.stop()
        with tarfile.open(release / "store.tar.xz", "w:xz") as archive:
            archive.add(server.data_dir, "store")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(RELEASES / version("obagent-otel"), Path(folder))
