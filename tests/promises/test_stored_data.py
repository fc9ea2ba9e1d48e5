"""What each release stored still opens whole."""

import json
import tarfile

import pytest

from tests.promises.record import RELEASES, replay, settled_rows
from tests.support.server import Server

pytestmark = pytest.mark.slow

each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda p: p.name)


def assert_same_rows(server, release):
    """Later versions may add views and columns."""
    now = settled_rows(server)
    for view, rows in json.loads((release / "rows.json").read_text("utf-8")).items():
        columns = list(rows[0]) if rows else []
        found = [{column: row[column] for column in columns} for row in now[view]]
        assert sorted(found, key=str) == sorted(rows, key=str), view


@each_release
def test_its_store_opens_and_can_be_rebuilt(release, tmp_path):
    with tarfile.open(release / "store.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    with Server(data_dir=tmp_path / "store") as server:
        assert_same_rows(server, release)
        server.obagent("reproject").check_returncode()
        assert_same_rows(server, release)


@each_release
def test_its_export_imports(release):
    with Server() as server:
        server.obagent("import", release / "export.jsonl").check_returncode()
        assert_same_rows(server, release)


@each_release
def test_its_wal_replays(release, tmp_path):
    with Server() as server:
        replay(server, release, tmp_path)
        assert_same_rows(server, release)
