"""What each release stored still opens whole."""

import json
import lzma
import tarfile

import pytest
import sqlalchemy as sa
from alembic import command

from obagent_collector.metadata import Metadata, database
from obagent_collector.store import schema
from tests.collector.metadata.conftest import new_postgresql_database, url  # noqa: F401
from tests.console.accounts.team import Visitor, keyed_server
from tests.promises.record import RELEASES, replay, settled_rows
from tests.promises.record_tables import insert_rows, rows
from tests.promises.recorded_team import answers_of, tables_of
from tests.support.clickhouse import Cluster
from tests.support.stores import settle

pytestmark = pytest.mark.slow


def each_of(releases):
    return pytest.mark.parametrize("release", sorted(releases), ids=lambda path: path.name)


each_release = each_of(RELEASES.iterdir())
# 0.1.0 had no metadata database, and test_upgrade.py has its tables.
each_later_release = each_of(set(RELEASES.iterdir()) - {RELEASES / "0.1.0"})


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def assert_same(now, before):
    """Later versions may add tables, views and columns."""
    for name, rows_before in before.items():
        columns = list(rows_before[0]) if rows_before else []
        found = [{column: row[column] for column in columns} for row in now[name]]
        assert sorted(found, key=str) == sorted(rows_before, key=str), name


def assert_same_rows(server, release):
    assert_same(settled_rows(server), read_json(release / "rows.json"))


def holds(now, before):
    """Whether an answer has all that it had. It may have more fields and items."""
    if isinstance(before, dict):
        return all(key in now and holds(now[key], value) for key, value in before.items())
    if isinstance(before, list):
        return all(any(holds(one, item) for one in now) for item in before)
    return now == before


def assert_same_team(server, release):
    if release.name == "0.1.0":
        return
    recorded, now = read_json(release / "metadata.json"), answers_of(server)
    for name, before in recorded["answers"].items():
        assert holds(now[name], before), (name, now[name], before)
    logins, visitor = recorded["logins"], Visitor(server)
    assert server.request("GET", "/api/runs", key=logins["key"]).json()["runs"]
    visitor.post("/login", email=logins["person"], password=logins["password"])
    assert visitor.is_in


@each_release
def test_its_store_opens_and_can_be_rebuilt(release, tmp_path):
    with tarfile.open(release / "store.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    with keyed_server(data_dir=tmp_path / "store") as server:
        assert_same_rows(server, release)
        assert_same_team(server, release)
        server.obagent("reproject").check_returncode()
        assert_same_rows(server, release)


@each_release
def test_its_export_imports(release):
    with keyed_server() as server:
        server.obagent("import", release / "export.jsonl", "--trusted").check_returncode()
        assert_same_rows(server, release)
        assert_same_team(server, release)


@each_release
def test_its_wal_replays(release, tmp_path):
    with keyed_server() as server:
        replay(server, release, tmp_path)
        assert_same_rows(server, release)


@each_later_release
def test_its_metadata_database_migrates(release, url):  # noqa: F811
    recorded, config, tables = (
        read_json(release / "metadata.json"),
        database._config(),
        sa.MetaData(),
    )
    with Metadata(url) as metadata:
        with metadata.writing() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, recorded["revision"])
            tables.reflect(connection)
            for name, stored in recorded["tables"].items():
                connection.execute(tables.tables[name].insert(), stored)
        metadata.migrate()
        assert_same(tables_of(metadata)["tables"], recorded["tables"])


@each_later_release
def test_its_tables_open_on_a_cluster(release, tmp_path):
    recorded = json.loads(lzma.decompress((release / "tables.json.xz").read_bytes()))
    applied = [row["number"] for row in recorded["tables"].pop("migrations")]
    released = {number: schema.migrations()[number] for number in sorted(applied)}
    with Cluster(tmp_path, shards=2) as cluster, cluster.store("old") as store:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(schema, "migrations", lambda: released)
            schema.migrate(store._database, store.prices, lambda _: None)
        insert_rows(store, recorded["tables"])
        store.migrate()
        settle(store)
        assert_same({view: rows(store, view) for view in recorded["views"]}, recorded["views"])
