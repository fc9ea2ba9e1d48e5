import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from obagent_collector.metadata import Metadata, MetadataError, tables
from obagent_collector.metadata.database import upsert
from obagent_collector.options import settings_from
from tests.support.waiting import free_port

ROW = {"project": "", "name": "quality", "labels": {}, "lower_is_better": False}


def names(metadata):
    with metadata.reading() as connection:
        return list(connection.scalars(sa.select(tables.score_definitions.c.name)))


def test_the_migrations_make_the_tables_that_the_code_uses(metadata):
    with metadata.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.SCHEMA) == []


def test_a_transaction_that_raises_leaves_nothing(metadata):
    with pytest.raises(ZeroDivisionError), metadata.writing() as connection:
        upsert(connection, tables.score_definitions, [ROW])
        raise ZeroDivisionError
    assert names(metadata) == []


def test_rows_outlive_a_restart(metadata, url):
    with metadata.writing() as connection:
        upsert(connection, tables.score_definitions, [ROW])
    with Metadata(url) as again:
        again.migrate()
        assert names(again) == ["quality"]


@pytest.mark.slow
def test_servers_that_start_together_migrate_once(url):
    program = (
        "import sys; from obagent_collector.metadata import Metadata\n"
        "metadata = Metadata(sys.argv[1]); print(flush=True); sys.stdin.read(); metadata.migrate()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    servers = [subprocess.Popen([sys.executable, "-c", program, url], **pipes) for _ in range(3)]
    for server in servers:
        with server.stdout:
            server.stdout.readline()
    for server in servers:
        server.stdin.close()
    assert [server.wait(120) for server in servers] == [0, 0, 0]


def test_a_database_of_a_newer_version_is_refused(metadata):
    with metadata.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(MetadataError, match=r"revision 9999.*Upgrade obagent-otel"):
        metadata.migrate()


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "notes").write_text("not a database, and long enough to be told from one\n" * 9)
    with pytest.raises(MetadataError, match="notes: file is not a database"):
        Metadata(f"sqlite:///{tmp_path}/notes").migrate()


@pytest.mark.parametrize("given", ["mysql://me:secret@db/x", "me:secret@db", "sqlite://"])
def test_another_kind_of_address_is_refused_without_its_password(given):
    with pytest.raises(MetadataError, match="--metadata takes") as refusal:
        Metadata(given)
    assert "secret" not in str(refusal.value)


def test_a_server_that_is_down_is_named_without_its_password():
    with pytest.raises(MetadataError, match=r"127\.0\.0\.1") as refusal:
        Metadata(f"postgres://me:secret@127.0.0.1:{free_port()}/obagent").migrate()
    assert "secret" not in str(refusal.value)


def test_by_default_it_lies_in_the_data_directory_or_else_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("OBAGENT_HOME", str(tmp_path / "home?"))
    for flags in ({"data_dir": tmp_path / "100% #1"}, {"clickhouse": "http://clickhouse"}):
        with Metadata(settings_from({"port": 0, **flags}).metadata) as metadata:
            metadata.migrate()
    made = {path.parent.name: path.stat().st_mode for path in tmp_path.glob("*/metadata.sqlite3")}
    assert made == {"100% #1": 0o100600, "home?": 0o100600}
